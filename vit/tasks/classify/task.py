"""Classification as a task."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import ClassVar

import torch

from vit.checkpoints import load
from vit.checkpoints.loading import find_record
from vit.data.class_folders import require_two_classes
from vit.data.dataset import Split, Splits, describe_classes, describe_sizes
from vit.data.examples import Batch, Examples, load_examples
from vit.data.inputs import Inputs
from vit.data.tables.options import TableNeeds, TableOptions
from vit.files import PathLike
from vit.model import Classifier
from vit.tasks.classify import models
from vit.tasks.classify.distillation import Distillation
from vit.tasks.classify.objective import Classification, logits_and_labels
from vit.tasks.classify.predict import classify_files
from vit.tasks.classify.recipes import RECIPES, ClassificationRecipe, choose_recipe
from vit.tasks.classify.sources import open_data
from vit.tasks.one_label.task import OneLabelTask
from vit.training.objective import Forward, Objective
from vit.training.plan import Plan
from vit.training.recipe import Recipe
from vit.training.request import Request
from vit.training.task import Result


class Classify(OneLabelTask):
    recipe_type = ClassificationRecipe
    recipes = RECIPES
    default_options: ClassVar[Mapping[str, str | None]] = {"teacher": None}
    table_needs = TableNeeds(could_use_features=True)

    def open(self, data: PathLike, table: TableOptions, note: Callable[[str], None]) -> Splits:
        splits = open_data(data, table, note, self.table_needs)
        require_two_classes(data, splits, self.medium)
        return splits

    def inherited_record(self, request: Request) -> frozenset[str]:
        """A teacher passes on what it has learned, so it is an ancestor too."""
        record = request.inherited_record()
        if "teacher" in request.options:
            record |= find_record(request.options["teacher"])
        return record

    def choose_recipe(self, request: Request, train: Split, on_gpu: bool) -> tuple[str, Recipe]:
        if request.freeze and not request.pretrained:
            raise ValueError("--freeze keeps pretrained weights fixed, so it needs --model with a checkpoint")
        if request.freeze and "teacher" in request.options:
            raise ValueError(
                "a teacher needs the images in every step, and --freeze keeps only their features"
            )
        return choose_recipe(request, train, on_gpu, frozen="freeze", pretrained="finetune")

    def outputs_for(self, train: Split) -> list[str]:
        """A name for each of the new model's outputs."""
        return train.classes()

    def new_model(self, plan: Plan, train: Split, module: Classifier | None) -> Classifier:
        model = models.new_model(plan, self.outputs_for(train), module)
        model.task = plan.task
        model.preprocessing = models.preprocessing_for(plan, model.preprocessing, train.images)
        if module is None and not plan.pretrained and not plan.is_version_1:
            model.preprocessing = models.centred(model.preprocessing, train.images)
        return model

    def describe(self, plan: Plan, splits: Splits) -> str:
        return f"{describe_classes(splits['train'].classes())}; {describe_sizes(splits)}."

    def examples(
        self, model: Classifier, splits: Splits, device: torch.device, advance: Callable[[int], None]
    ) -> dict[str, Examples]:
        return load_examples(splits, model.labels, model.preprocessing, device, advance)

    def objective(self, plan: Plan, model: Classifier, train: Examples) -> Objective:
        if "teacher" in plan.options:
            return Distillation(train, model, load(plan.options["teacher"]), plan.recipe)
        return Classification(train, len(model.labels), plan.recipe, model.preprocessing)

    def measure(self, model: Classifier, forward: Forward, batch: Batch) -> Batch:
        return logits_and_labels(forward, batch, model.preprocessing)

    def open_to_score(self, model: Classifier, data: PathLike, table: TableOptions) -> Splits:
        if not model.labels:
            raise ValueError(
                "this model has no classification head: to train one, give it to `vit train` as --model"
            )
        return open_data(data, table, warnings.warn, TableNeeds(classes=model.labels, only_scored=True))

    def predict(
        self, model: Classifier, inputs: Inputs, top_k: int, batch_size: int | None, precision: str
    ) -> Iterator[Result]:
        if not model.labels:
            raise ValueError(
                "this model has no classification head, so it gives features and no labels: `vit embed` saves "
                "those, and `vit train` with --model trains a head"
            )
        return classify_files(model, inputs.images, top_k, batch_size, precision)


TASK = Classify()
