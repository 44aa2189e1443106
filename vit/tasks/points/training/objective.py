"""Cross-entropy on augmented clouds."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vit.data.examples import Batch, Examples
from vit.tasks.points.models.base import PointClassifier
from vit.tasks.points.training.augment import DICE, augment
from vit.tasks.points.training.recipes import PointsRecipe
from vit.training.objective import Forward, Objective

AT_ONCE = 32  # clouds, outside training


def with_groups(examples: Examples, model: PointClassifier) -> Examples:
    """The examples with the model's groups as further columns, so that they are not searched for in every epoch."""
    # Indices of 64 bits would take many times the memory of the points themselves.
    dtype = torch.int16 if model.config.points <= 2**15 else torch.int32
    points, groups = [], []
    for clouds in examples["points"].split(AT_ONCE):
        arranged, found = model.arranged(clouds)
        points.append(arranged)
        groups.append([indices.to(dtype) for indices in found])
    columns = {f"groups_{number}": torch.cat(parts) for number, parts in enumerate(zip(*groups))}
    return examples.with_columns(points=torch.cat(points), **columns)


class PointsObjective(Objective):
    """For examples with the columns "points" and "label", and perhaps those of `with_groups`."""

    dice = DICE
    measured_at_once = AT_ONCE

    def __init__(self, recipe: PointsRecipe) -> None:
        self.recipe = recipe

    def losses(self, forward: Forward, batch: Batch, dice: Tensor) -> Tensor:
        points = augment(batch["points"], dice, self.recipe)
        logits = forward(points, *_groups(batch)).float()
        smoothing = self.recipe.label_smoothing
        return F.cross_entropy(logits, batch["label"], reduction="none", label_smoothing=smoothing)

    def measure(self, forward: Forward, batch: Batch) -> Batch:
        return logits_and_labels(forward, batch)

    def score(self, measured: Batch) -> dict[str, float]:
        logits, labels = measured["logits"], measured["label"]
        is_right = logits.argmax(dim=1) == labels
        return {"loss": F.cross_entropy(logits, labels).item(), "accuracy": is_right.float().mean().item()}


def logits_and_labels(forward: Forward, batch: Batch) -> Batch:
    return {"logits": forward(batch["points"], *_groups(batch)).float(), "label": batch["label"]}


def _groups(batch: Batch) -> list[Tensor]:
    return [column for name, column in batch.items() if name.startswith("groups_")]
