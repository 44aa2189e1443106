"""What a cross-validation of images alone trains on each fold: the model that `vit train` would."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from vit.data.dataset import Split
from vit.data.examples import Examples
from vit.model import Classifier
from vit.tasks.classify.recipes import ClassificationRecipe
from vit.tasks.classify.task import TASK
from vit.training.features import Body, check_freezable
from vit.training.plan import Plan


class ImagesAlone:
    """The `Methods` of vit/studies/study.py. There is only one."""

    baselines: Sequence[str] = ()

    def __init__(self, plan: Plan, data: Split, module: Classifier | None, device: torch.device) -> None:
        self.is_frozen = plan.freeze
        self.start = TASK.new_model(plan, data, module).to(device)

    def describe(self) -> str:
        return "The images alone are used."

    def frozen_body(self, examples: Examples) -> nn.Module:
        check_freezable(self.start, examples)
        return Body(self.start)

    def recipe_for(self, method: str, planned: ClassificationRecipe, rows: int) -> ClassificationRecipe:
        return planned

    def for_fold(self, method: str, examples: Examples, train_rows: np.ndarray) -> tuple[nn.Module, Examples]:
        return copy.deepcopy(self.start.head if self.is_frozen else self.start), examples
