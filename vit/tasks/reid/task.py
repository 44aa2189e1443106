"""Re-identification as a task."""

import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import torch

from vit.data.dataset import Split, Splits, describe_classes, describe_sizes
from vit.data.examples import Batch
from vit.data.glance import Glance
from vit.data.inputs import Inputs
from vit.data.tables.options import TableOptions
from vit.files import PathLike
from vit.model import Classifier
from vit.tasks.dense.starting import refuse_freezing_random_weights
from vit.tasks.reid import metrics
from vit.tasks.reid.data.evidence import evidence_of_individuals
from vit.tasks.reid.data.opening import open_individuals
from vit.tasks.reid.data.validation import set_aside_individuals
from vit.tasks.reid.models.base import Reidentifier
from vit.tasks.reid.models.catalogue import FAMILIES, NAMED
from vit.tasks.reid.predict import identify_files
from vit.tasks.reid.scoring import embed_examples, read_examples
from vit.tasks.reid.training import starting
from vit.tasks.reid.training.preparing import prepare
from vit.tasks.reid.training.recipes import RECIPES, ReidRecipe, choose_recipe
from vit.tasks.thresholds import with_threshold
from vit.training.plan import Plan
from vit.training.recipe import Recipe
from vit.training.request import Request
from vit.training.task import Prepared, Result, Task
from vit.training.watcher import Watcher

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Reid(Task):
    recipe_type = ReidRecipe
    recipes = RECIPES
    families = FAMILIES
    model_settings = starting.OWN_SETTINGS
    architectures = NAMED

    def evidence_in(self, data: Glance) -> str | None:
        return evidence_of_individuals(data)

    def open(self, data: PathLike, table: TableOptions, note: Callable[[str], None]) -> Splits:
        return open_individuals(data, table, note)

    def choose_model(
        self, request: Request, train: Split, device: torch.device, note: Callable[[str], None]
    ) -> Request:
        return starting.choose_model(request, train, device, note)

    def set_aside_validation(self, splits: Splits) -> Splits:
        return set_aside_individuals(splits)

    def choose_recipe(self, request: Request, train: Split, on_gpu: bool) -> tuple[str, Recipe]:
        refuse_freezing_random_weights(request)
        return choose_recipe(request, train, on_gpu)

    def new_model(self, plan: Plan, train: Split, module: Classifier | None) -> Classifier:
        return starting.new_model(plan, train, module)

    def describe(self, plan: Plan, splits: Splits) -> str:
        individuals = describe_classes(splits["train"].classes(), "individuals")
        return f"{individuals} to learn from; {describe_sizes(splits)}."

    def prepare(
        self, plan: Plan, model: Classifier, splits: Splits, device: torch.device, watcher: Watcher
    ) -> Prepared:
        return prepare(plan, _own(model), splits, watcher)

    def measure_split(
        self, model: Classifier, name: str, split: Split, precision: str, watcher: Watcher
    ) -> Batch:
        examples = read_examples(_own(model), {name: split}, watcher)[name]
        return embed_examples(_own(model), examples, precision, watcher.stage("Evaluating", len(split)))

    def metrics(self, model: Classifier, measured: Batch) -> dict[str, Any]:
        return metrics.score(measured)

    def given_columns(self, split: Split) -> dict[str, list[Any]]:
        return metrics.given_columns(split)

    def scored_columns(self, model: Classifier, measured: Batch) -> dict[str, list[Any]]:
        return metrics.scored_columns(model, measured)

    def figures(self, model: Classifier, name: str, split: Split, measured: Batch) -> "dict[str, Figure]":
        from vit.tasks.reid import plots  # matplotlib is slow to import.

        return plots.figures(name, split, measured, model.preprocessing)

    def open_to_score(self, model: Classifier, data: PathLike, table: TableOptions) -> Splits:
        return open_individuals(data, table, warnings.warn, only_scored=True)

    def predict(
        self, model: Classifier, inputs: Inputs, top_k: int, batch_size: int | None, precision: str
    ) -> Iterator[Result]:
        return identify_files(model, inputs, top_k, batch_size, precision)

    def with_threshold(self, model: Classifier, threshold: float) -> Classifier:
        return with_threshold(model, threshold)

    def output_names(self, model: Classifier) -> list[str]:
        return ["embeddings"]


def _own(model: Classifier) -> Reidentifier:
    if not isinstance(model, Reidentifier):
        raise ValueError(f"a {type(model).__name__} is no model of re-identification")
    return model


TASK = Reid()
