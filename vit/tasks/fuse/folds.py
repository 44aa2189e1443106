"""What a cross-validation of images with a table trains on each fold: the fusions and their baselines."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from vit.data.dataset import Split
from vit.data.examples import Examples
from vit.model import Classifier
from vit.tasks.classify.recipes import ClassificationRecipe
from vit.tasks.fuse import encoder
from vit.tasks.fuse.fusions import BASELINES, Head
from vit.tasks.fuse.model import Adapter, Fused
from vit.tasks.fuse.recipes import RECIPES
from vit.tasks.fuse.task import new_backbone
from vit.training.plan import Plan

WITHOUT_IMAGES = ("metadata", "blanks")


class ImagesWithFields:
    """The `Methods` of vit/studies/study.py."""

    baselines: Sequence[str] = tuple(BASELINES)

    def __init__(self, plan: Plan, data: Split, module: Classifier | None, device: torch.device) -> None:
        self.is_frozen = plan.freeze
        self.cells = data.fields
        self.classes = data.classes()
        self.start = new_backbone(plan, data, module).to(device)

    def describe(self) -> str:
        return encoder.describe(self.cells)

    def frozen_body(self, examples: Examples) -> nn.Module:
        return Adapter(self.start)

    def recipe_for(self, method: str, planned: ClassificationRecipe, rows: int) -> ClassificationRecipe:
        if method in WITHOUT_IMAGES and not self.is_frozen:  # A backbone's gentle recipe would hobble these.
            return replace(RECIPES["fusion-freeze"].fitted(rows), precision=planned.precision)
        return planned

    def for_fold(self, method: str, examples: Examples, train_rows: np.ndarray) -> tuple[nn.Module, Examples]:
        """The encoder, too, learns from the training rows alone."""
        cells = encoder.blanks(self.cells) if method == "blanks" else self.cells
        fields = encoder.fit({name: column[train_rows] for name, column in cells.items()})
        rows = encoder.encode(fields, cells).to(examples.device)
        if method in WITHOUT_IMAGES:
            # Every head takes features and a row. This one ignores the features, so any will do.
            examples = Examples(features=rows[:, None], row=rows, label=examples["label"])
        else:
            examples = examples.with_columns(row=rows)

        if "pixels" in examples.columns:
            return Fused.around(copy.deepcopy(self.start), method, fields, self.classes), examples
        dim = examples["features"].shape[2]
        return Head(method, dim, [field.width for field in fields], len(self.classes)), examples
