"""How a cloud is changed each time that it is seen in training."""

import math

import torch
from torch import Tensor

from vit.tasks.points.training.recipes import PointsRecipe

DICE = 8


def augment(points: Tensor, dice: Tensor, recipe: PointsRecipe) -> Tensor:
    """(batch, n, 3), in and out. `dice` is (batch, DICE), uniform in [0, 1).

    Near points stay near and keep their order, so the groups that were found before still hold.
    """
    stretch, shift, flip, turn = (2 * dice[:, None] - 1).split([3, 3, 1, 1], dim=-1)  # from -1 to 1
    x, y, z = (points * (1 + recipe.stretch * stretch)).split(1, dim=-1)
    if recipe.flip:
        x = torch.where(flip < 0, -x, x)
    if recipe.turn:
        cos, sin = (math.pi * turn).cos(), (math.pi * turn).sin()
        x, y = cos * x - sin * y, sin * x + cos * y
    return torch.cat([x, y, z], dim=-1) + recipe.shift * shift
