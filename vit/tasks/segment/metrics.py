"""How well predicted masks match true ones. Everything follows from counts of pixels, which are whole numbers."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from vit.tasks.segment.data.listing import is_background
from vit.tasks.segment.legend import IGNORE

PIXELS_AT_ONCE = 2**20  # Counting takes 8 bytes a pixel, where a mask takes one.


def confusion(truth: Tensor, predicted: Tensor, classes: int) -> Tensor:
    """How many pixels of each true class (a row) got each class (a column), in one image or in a whole batch.

    Pixels whose truth is IGNORE are left out.
    """
    if truth.shape != predicted.shape:
        raise ValueError(f"the truth is {tuple(truth.shape)}, and the prediction {tuple(predicted.shape)}")
    counts = truth.new_zeros((classes + 1) * classes, dtype=torch.int64)  # The extra row is for IGNORE.
    pieces = zip(truth.flatten().split(PIXELS_AT_ONCE), predicted.flatten().split(PIXELS_AT_ONCE))
    for rows, columns in pieces:
        cells = rows.long().masked_fill(rows == IGNORE, classes) * classes + columns
        # `bincount` would make Python wait for the GPU, to learn how many bins there are.
        counts.scatter_add_(0, cells, counts.new_ones(()).expand_as(cells))
    return counts.view(classes + 1, classes)[:classes]


def overlaps(truth: Tensor, predicted: Tensor, classes: int) -> Tensor:
    """All that the scores need of each image's confusion matrix: (batch, classes, 3).

    For each class: the pixels that have it in both masks, in the truth, and in the prediction.
    """
    matrices = torch.stack([confusion(*masks, classes) for masks in zip(truth, predicted, strict=True)])
    return torch.stack([matrices.diagonal(dim1=1, dim2=2), matrices.sum(dim=2), matrices.sum(dim=1)], dim=2)


def iou(counts: Tensor) -> Tensor:
    """Intersection over union: (…, 3) → (…). It is NaN for a class that is in neither mask."""
    both, true, predicted = counts.cpu().double().unbind(-1)
    return both / (true + predicted - both)


def dice(counts: Tensor) -> Tensor:
    """The intersection over the mean of the two areas: (…, 3) → (…). It is NaN where `iou` is."""
    both, true, predicted = counts.cpu().double().unbind(-1)
    return 2 * both / (true + predicted)


def miou_of_each(overlaps: Tensor) -> Tensor:
    """Each image's own mean IoU. It is NaN if all its pixels are ignored."""
    return iou(overlaps).nanmean(dim=1)


def has_background(labels: Sequence[str]) -> bool:
    """Whether the first class is only what surrounds the others. Without names, that is 0 or black."""
    return len(labels) == 2 or labels[0] in ("0", "#000000") or is_background(labels[0])


def dice_of_each(overlaps: Tensor, labels: Sequence[str]) -> Tensor:
    """Each image's mean Dice over the classes in its truth or its prediction, apart from a background.

    It is 1 if both show only background, and NaN if all the image's pixels are ignored.
    """
    is_scored = overlaps.cpu().flatten(1).any(dim=1)
    counted = overlaps[:, 1:] if has_background(labels) else overlaps
    return dice(counted).nanmean(dim=1).nan_to_num(1.0).where(is_scored, torch.nan)


def score(overlaps: Tensor, labels: Sequence[str]) -> dict[str, Any]:
    """A split's scores. Only "dice" is a mean over images: the others come from all its pixels together."""
    total = overlaps.cpu().sum(dim=0)
    both, true, _ = total.unbind(1)
    return {
        "miou": defined(iou(total).nanmean()),
        "dice": defined(dice_of_each(overlaps, labels).nanmean()),
        "accuracy": defined(both.sum().double() / true.sum()),
        "images": len(overlaps),
        "classes": {
            label: {"iou": defined(iou(counts)), "dice": defined(dice(counts)), "pixels": int(counts[1])}
            for label, counts in zip(labels, total, strict=True)
        },
    }


def defined(value: Tensor) -> float | None:
    """JSON has no NaN."""
    return None if value.isnan() else value.item()
