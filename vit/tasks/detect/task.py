"""Detection as a task."""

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
from vit.tasks.dense.preparing import refuse_table_options
from vit.tasks.dense.starting import refuse_freezing_random_weights
from vit.tasks.detect import exporting, scoring
from vit.tasks.detect.data.evidence import evidence_of_boxes
from vit.tasks.detect.data.opening import open_detection
from vit.tasks.detect.from_transformers import READERS
from vit.tasks.detect.metrics import score
from vit.tasks.detect.models.base import Detector
from vit.tasks.detect.models.catalogue import FAMILIES, NAMED
from vit.tasks.detect.predict import LAYOUT, detect_files
from vit.tasks.detect.training import starting
from vit.tasks.detect.training.preparing import prepare
from vit.tasks.detect.training.recipes import RECIPES, DetectionRecipe, choose_recipe
from vit.tasks.thresholds import with_threshold
from vit.training.plan import Plan
from vit.training.recipe import Recipe
from vit.training.request import Request
from vit.training.task import Prepared, Result, Task, random_images
from vit.training.watcher import Watcher

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Detect(Task):
    recipe_type = DetectionRecipe
    recipes = RECIPES
    families = FAMILIES
    model_settings = starting.OWN_SETTINGS
    architectures = NAMED
    transformers_readers = READERS
    result_layout = LAYOUT

    def evidence_in(self, data: Glance) -> str | None:
        return evidence_of_boxes(data.path)

    def open(self, data: PathLike, table: TableOptions, note: Callable[[str], None]) -> Splits:
        refuse_table_options(table, "detection")
        return open_detection(data, note)

    def choose_model(
        self, request: Request, train: Split, device: torch.device, note: Callable[[str], None]
    ) -> Request:
        return starting.choose_model(request, train, device, note)

    def choose_recipe(self, request: Request, train: Split, on_gpu: bool) -> tuple[str, Recipe]:
        refuse_freezing_random_weights(request)
        return choose_recipe(request, train, on_gpu)

    def new_model(self, plan: Plan, train: Split, module: Classifier | None) -> Classifier:
        return starting.new_model(plan, train, module)

    def describe(self, plan: Plan, splits: Splits) -> str:
        return f"{describe_classes(splits['train'].annotated()[0].classes)}; {describe_sizes(splits)}."

    def prepare(
        self, plan: Plan, model: Classifier, splits: Splits, device: torch.device, watcher: Watcher
    ) -> Prepared:
        return prepare(plan, _own(model), splits, watcher)

    def measure_split(
        self, model: Classifier, name: str, split: Split, precision: str, watcher: Watcher
    ) -> Batch:
        return scoring.measure_split(_own(model), split, precision, watcher.stage("Evaluating", len(split)))

    def metrics(self, model: Classifier, measured: Batch) -> dict[str, Any]:
        return score(measured["found"], measured["objects"], model.labels, model.config.threshold)

    def scored_columns(self, model: Classifier, measured: Batch) -> dict[str, list[Any]]:
        return scoring.scored_columns(_own(model), measured)

    def figures(self, model: Classifier, name: str, split: Split, measured: Batch) -> "dict[str, Figure]":
        from vit.tasks.detect import plots  # matplotlib is slow to import.

        return plots.figures(_own(model), name, split, measured)

    def open_to_score(self, model: Classifier, data: PathLike, table: TableOptions) -> Splits:
        refuse_table_options(table, "detection")
        return open_detection(data, warnings.warn, model.labels)

    def predict(
        self, model: Classifier, inputs: Inputs, top_k: int, batch_size: int | None, precision: str
    ) -> Iterator[Result]:
        return detect_files(_own(model), inputs, batch_size, precision)

    def with_threshold(self, model: Classifier, threshold: float) -> Classifier:
        return with_threshold(_own(model), threshold)

    def example_inputs(self, model: Classifier, count: int) -> Batch:
        return {"images": random_images(model, count, exporting.example_size(_own(model), count))}

    def takes_any_size(self, model: Classifier) -> bool:
        return exporting.has_no_fixed_canvas(_own(model))

    def output_names(self, model: Classifier) -> list[str]:
        return ["boxes", "scores"]

    def export_metadata(self, model: Classifier) -> dict[str, Any]:
        return exporting.metadata(_own(model))


def _own(model: Classifier) -> Detector:
    if not isinstance(model, Detector):
        raise ValueError(f"a {type(model).__name__} is no detector")
    return model


TASK = Detect()
