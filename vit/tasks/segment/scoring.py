"""A model's masks for a split, compared with the true ones at their own size."""

from collections.abc import Callable
from typing import Any, cast

import torch
from torch import Tensor

from vit.data.dataset import Split
from vit.data.decoding import as_image
from vit.data.examples import Batch
from vit.tasks.segment import metrics
from vit.tasks.segment.models.base import SegmentationModel
from vit.tasks.segment.stitching import class_map
from vit.tasks.segment.truth import Truth
from vit.tasks.segment.views import choose_view
from vit.training import distributed
from vit.training.objective import Forward
from vit.training.runner import Runner


def measure_split(
    model: SegmentationModel,
    split: Split,
    precision: str = "auto",
    advance: Callable[[int], None] = lambda count: None,
) -> Batch:
    """A row of "overlaps" and of "areas" for each image. Each is computed once, however many processes there are.

    The areas are those of the whole prediction, where the overlaps leave out the pixels that the truth ignores.
    """
    classes = len(model.labels)
    device = next(model.parameters()).device

    def measure_own_images(forward: Forward) -> Batch:
        # Each process fills its own rows and leaves the others zero, so the sum over all is the whole.
        overlaps = torch.zeros(len(split), classes, 3, dtype=torch.int64)
        areas = torch.zeros(len(split), classes, dtype=torch.int64)
        for row in range(distributed.rank(), len(split), distributed.world_size()):
            image = as_image(split.images[row], model.preprocessing)
            predicted = class_map(model, forward, image, size=choose_view(model, image).size)
            overlaps[row] = metrics.overlaps(true_mask(split, row)[None], predicted[None], classes)[0]
            areas[row] = predicted.flatten().bincount(minlength=classes)
            advance(distributed.world_size())
        return {"overlaps": overlaps, "areas": areas}

    measured = Runner(model, precision).run(measure_own_images)
    return {name: distributed.add_up(rows.to(device)) for name, rows in measured.items()}


def true_mask(split: Split, row: int) -> Tensor:
    truths = cast("list[Truth]", split.annotations)
    return torch.tensor(truths[row].read())


def scored_columns(model: SegmentationModel, measured: Batch) -> dict[str, list[Any]]:
    """Each image's scores, and each class's true and predicted area in pixels."""
    overlaps = measured["overlaps"].cpu()
    return {
        "miou": [metrics.defined(x) for x in metrics.miou_of_each(overlaps).round(decimals=6)],
        "dice": [metrics.defined(x) for x in metrics.dice_of_each(overlaps, model.labels).round(decimals=6)],
        **{f"label_{label}": areas.tolist() for label, areas in zip(model.labels, overlaps[:, :, 1].T)},
        **{f"predicted_{label}": areas.tolist() for label, areas in zip(model.labels, measured["areas"].T)},
    }
