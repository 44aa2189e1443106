"""Fusion as a task: classification, with one more column, which holds each image's encoded row."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, replace
from typing import Any, ClassVar

import numpy as np
import torch

from vit.data.dataset import Split, Splits, with_validation
from vit.data.examples import Batch, Examples
from vit.data.groups import join_groups
from vit.data.inputs import Inputs
from vit.data.tables.options import TableNeeds, TableOptions
from vit.files import PathLike
from vit.model import Classifier
from vit.tasks.classify.models import new_model, preprocessing_for
from vit.tasks.classify.predict import classify_files
from vit.tasks.classify.recipes import choose_recipe
from vit.tasks.classify.sources import open_data
from vit.tasks.classify.task import Classify
from vit.tasks.fuse import encoder
from vit.tasks.fuse.model import Fused, FusedConfig, check_backbone
from vit.tasks.fuse.recipes import RECIPES
from vit.tasks.one_label.ranking import Result
from vit.training.plan import Plan
from vit.training.recipe import Recipe
from vit.training.request import Request


class Fuse(Classify):
    recipes = RECIPES
    default_options: ClassVar[Mapping[str, str | None]] = {"fusion": "concat"}
    families: ClassVar[Mapping[str, tuple[type, type]]] = {"fused": (FusedConfig, Fused)}
    table_needs = TableNeeds(features=True)

    def is_implied_by(self, options: Mapping[str, str], table: TableOptions) -> bool:
        if "fusion" in options:
            return options["fusion"] != "none"
        return bool(table.feature_columns or table.exclude_columns)

    def set_aside_validation(self, splits: Splits) -> Splits:
        """Copies of one file stay together even in a run of version 1."""
        train = splits.get("train")
        if train is not None and train.groups is not None:
            groups = join_groups(train.groups, train.digests())
            splits = splits | {"train": replace(train, groups=groups)}
        return with_validation(splits)

    def choose_recipe(self, request: Request, train: Split, on_gpu: bool) -> tuple[str, Recipe]:
        if request.freeze and not request.model:
            raise ValueError("--freeze keeps a backbone's weights fixed, so it needs --model")
        if request.settings.get("mixup") or request.settings.get("cutmix"):
            raise ValueError("mixup and cutmix work on images alone, not on images with a table")
        name, recipe = choose_recipe(
            request, train, on_gpu, frozen="fusion-freeze", pretrained="fusion-finetune"
        )
        return name, replace(recipe, class_weights=True, mixup=0.0, cutmix=0.0)

    def new_model(self, plan: Plan, train: Split, module: Classifier | None) -> Classifier:
        fields = encoder.fit(train.fields)
        backbone = new_backbone(plan, train, module)
        return Fused.around(backbone, plan.options["fusion"], fields, train.classes())

    def describe(self, plan: Plan, splits: Splits) -> str:
        fields = encoder.describe(splits["train"].fields)
        return f"{super().describe(plan, splits)} Fusion: {plan.options['fusion']}. {fields}"

    def examples(
        self, model: Classifier, splits: Splits, device: torch.device, advance: Callable[[int], None]
    ) -> dict[str, Examples]:
        examples = super().examples(model, splits, device, advance)
        for name, split in splits.items():
            rows = encoder.encode(model.config.fields, split.fields)
            examples[name] = examples[name].with_columns(row=rows.to(device))
        return examples

    def open_to_score(self, model: Classifier, data: PathLike, table: TableOptions) -> Splits:
        config: FusedConfig = model.config
        table = replace(table, feature_columns=config.columns)
        needs = TableNeeds(features=True, numbers=config.numbers, classes=model.labels, only_scored=True)
        splits = open_data(data, table, warnings.warn, needs)
        cells = {
            name: np.hstack([split.fields[name] for split in splits.values()]) for name in config.columns
        }
        encoder.check_cells(config.fields, cells)
        return splits

    def predict(
        self, model: Classifier, inputs: Inputs, top_k: int, batch_size: int | None, precision: str
    ) -> Iterator[Result]:
        config: FusedConfig = model.config
        if not inputs.tables:
            for image in inputs.images:
                raise ValueError(
                    f"{image} is not a table. This model needs one, with a column of images and "
                    f"{', '.join(config.columns)}"
                )
            return iter([])
        rows = []
        for table in inputs.tables:
            cells = table.fields(config.columns, config.numbers)
            encoder.check_cells(config.fields, cells)
            rows.append(encoder.encode(config.fields, cells))
        return classify_files(model, inputs.images, top_k, batch_size, precision, {"row": torch.cat(rows)})

    def example_inputs(self, model: Classifier, count: int) -> Batch:
        rows = encoder.encode(model.config.fields, encoder.random_cells(model.config.fields, count))
        return super().example_inputs(model, count) | {"rows": rows}

    def export_metadata(self, model: Classifier) -> dict[str, Any]:
        return {"fields": [asdict(field) for field in model.config.fields]}


def new_backbone(plan: Plan, train: Split, module: Classifier | None) -> Classifier:
    """A model with no head, ours or timm's, that is to learn from the images of `train`."""
    backbone = new_model(plan, [], module)
    check_backbone(backbone)
    # A backbone saw the whole photo in a run of version 1 too.
    backbone.preprocessing = preprocessing_for(plan, backbone.preprocessing.uncropped(), train.images)
    return backbone


TASK = Fuse()
