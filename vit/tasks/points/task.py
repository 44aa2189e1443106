"""Classifying point clouds, as a task."""

import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, cast

import numpy as np
import torch
from PIL import Image

from vit.data.class_folders import require_two_classes
from vit.data.dataset import Split, Splits, describe_classes, describe_sizes, with_validation
from vit.data.examples import Batch, Examples
from vit.data.glance import Glance
from vit.data.inputs import Inputs
from vit.data.tables.options import TableOptions
from vit.files import PathLike
from vit.model import Classifier
from vit.tasks.one_label.task import OneLabelTask
from vit.tasks.points.data.opening import CLOUDS, evidence_of_clouds, open_clouds
from vit.tasks.points.data.reading import load_clouds, read_cloud
from vit.tasks.points.models.base import PointClassifier
from vit.tasks.points.models.catalogue import FAMILIES, NAMED
from vit.tasks.points.predict import classify_clouds
from vit.tasks.points.training.objective import AT_ONCE, PointsObjective, logits_and_labels, with_groups
from vit.tasks.points.training.recipes import RECIPES, PointsRecipe, choose_recipe
from vit.tasks.points.training.starting import DEFAULT_MODEL, OWN_SETTINGS, new_model
from vit.training.objective import Forward, Objective
from vit.training.plan import Plan
from vit.training.recipe import Recipe
from vit.training.request import Request
from vit.training.task import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VALIDATION_SHARE = 0.1  # It is half the usual, since the model learns all that it knows from the rest.


class Points(OneLabelTask):
    recipe_type = PointsRecipe
    recipes = RECIPES
    families = FAMILIES
    model_settings = OWN_SETTINGS
    architectures = NAMED
    own_model = DEFAULT_MODEL
    medium = CLOUDS
    keeps_best = False  # The validation clouds are usually too few to choose an epoch by.
    measured_at_once = AT_ONCE
    no_export = "another runtime would break ties between points differently, and so choose other groups"

    def evidence_in(self, data: Glance) -> str | None:
        return evidence_of_clouds(data.path) if data.path.is_dir() else None

    def open(self, data: PathLike, table: TableOptions, note: Callable[[str], None]) -> Splits:
        splits = open_clouds(data, table, note)
        require_two_classes(data, splits, self.medium)
        return splits

    def choose_model(
        self, request: Request, train: Split, device: torch.device, note: Callable[[str], None]
    ) -> Request:
        """There is no pretrained model to start from."""
        return request

    def set_aside_validation(self, splits: Splits) -> Splits:
        return with_validation(splits, VALIDATION_SHARE)

    def choose_recipe(self, request: Request, train: Split, on_gpu: bool) -> tuple[str, Recipe]:
        if request.freeze:
            raise ValueError("--freeze is for models of images: a model of point clouds is trained whole")
        return choose_recipe(request, train, on_gpu)

    def new_model(self, plan: Plan, train: Split, module: Classifier | None) -> Classifier:
        return new_model(plan, train.classes(), module)

    def describe(self, plan: Plan, splits: Splits) -> str:
        return f"{describe_classes(splits['train'].classes())}; {describe_sizes(splits, CLOUDS.plural)}."

    def describe_input(self, model: Classifier) -> str:
        return f"{model.config.points:,} points"

    def examples(
        self, model: Classifier, splits: Splits, device: torch.device, advance: Callable[[int], None]
    ) -> dict[str, Examples]:
        clouds = load_clouds(splits, model.labels, model.config.points, device, advance)
        return {name: with_groups(part, cast("PointClassifier", model)) for name, part in clouds.items()}

    def objective(self, plan: Plan, model: Classifier, train: Examples) -> Objective:
        return PointsObjective(plan.recipe)

    def measure(self, model: Classifier, forward: Forward, batch: Batch) -> Batch:
        return logits_and_labels(forward, batch)

    def picture_of(self, model: Classifier, example: str | np.ndarray) -> Image.Image:
        from vit.tasks.points.plots import thumbnail  # matplotlib is slow to import.

        return thumbnail(read_cloud(str(example), model.config.points))

    def open_to_score(self, model: Classifier, data: PathLike, table: TableOptions) -> Splits:
        _require_classes(model)
        return open_clouds(data, table, warnings.warn, model.labels)

    def predict(
        self, model: Classifier, inputs: Inputs, top_k: int, batch_size: int | None, precision: str
    ) -> Iterator[Result]:
        _require_classes(model)
        return classify_clouds(model, inputs.images, top_k, batch_size, precision)

    def explanation(
        self,
        model: Classifier,
        file: Image.Image | PathLike,
        method: str | None,
        target: int | str | None,
        layer: int | None,
        size: tuple[int, int] | None,
        precision: str,
    ) -> "Figure":
        from vit.tasks.points.explaining import explain_cloud  # matplotlib is slow to import.

        if isinstance(file, Image.Image):
            raise ValueError("this is an image, and the model takes point clouds")
        if method not in (None, "overview", "attention") or (target, layer, size) != (None, None, None):
            raise ValueError(
                "a cloud has one picture, of its attention: leave out --method, --class, --layer and --size"
            )
        return explain_cloud(cast("PointClassifier", model), file, precision)


def _require_classes(model: Classifier) -> None:
    if not model.labels:
        raise ValueError(
            "this model has no classification head: to train one, give it to `vit train` as --model"
        )


TASK = Points()
