"""How far a data set's photos can be shrunk. Its masks tell: a cat survives 256 pixels, and a town's roofs do not."""

import math
from collections.abc import Sequence

import torch

from vit.tasks.segment.legend import IGNORE
from vit.tasks.segment.metrics import iou, overlaps
from vit.tasks.segment.tiles import Size, resize_mask, working_size
from vit.tasks.segment.truth import Truth

SAMPLE = 16  # masks
LEAST_IOU = 0.85  # of a mask with itself, after it has been shrunk and enlarged again


def choose_scale(truths: Sequence[Truth], tile: Size) -> float:
    """From the scale at which every photo is one tile, doubled until the masks keep their detail."""
    scale = max(tile) / max(max(truth.size) for truth in truths)
    sample = truths[:: math.ceil(len(truths) / SAMPLE)]
    while scale < 1 and _surviving_iou(sample, tile, scale) < LEAST_IOU:
        scale = min(1.0, 2 * scale)
    return scale


def _surviving_iou(truths: Sequence[Truth], tile: Size, scale: float) -> float:
    """The mean over the classes, without the commonest, which would hide the loss of the others."""
    classes = len(truths[0].classes)
    counts = torch.zeros(classes, 3, dtype=torch.long)
    for truth in truths:
        mask = torch.from_numpy(truth.read())
        shrunk = resize_mask(mask, working_size(truth.size, tile, scale))
        enlarged = resize_mask(shrunk, truth.size)
        # Ignored areas shift a little too. They have no class to compare with, in either mask.
        is_scored = (mask != IGNORE) & (enlarged != IGNORE)
        counts += overlaps(mask[is_scored][None], enlarged[is_scored][None], classes)[0]
    true_areas = counts[:, 1]
    judged = true_areas > 0
    judged[true_areas.argmax()] = False
    return iou(counts)[judged].mean().nan_to_num(1).item()
