"""How a cloud is changed each time that it is seen in training."""

import torch
from torch import Tensor

from vit.tasks.points.training.recipes import PointsRecipe

DICE = 4


def augment(points: Tensor, dice: Tensor, recipe: PointsRecipe) -> Tensor:
    """(batch, n, 3), in and out. `dice` is (batch, DICE), uniform in [0, 1)."""
    scale = 1 + recipe.stretch * (2 * dice[:, :3] - 1)
    if recipe.flip:
        scale[:, 0] *= torch.where(dice[:, 3] < 0.5, -1, 1)
    return points * scale[:, None]
