"""The mask of each photo, and the area of each class in it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from vit.data.decoding import Item, as_image
from vit.data.images import ImageError
from vit.data.inputs import Inputs
from vit.tasks.segment.models.base import SegmentationModel
from vit.tasks.segment.stitching import class_map
from vit.training.runner import Runner


@dataclass(frozen=True, eq=False)
class Result:
    path: str
    # Each pixel's class number, as bytes, upright and at the photo's own size: (height, width).
    mask: np.ndarray | None = field(default=None, repr=False)
    areas: dict[str, int] = field(default_factory=dict)  # in pixels, for every class of the model
    error: str | None = None

    def record(self) -> dict[str, Any]:
        return {"path": self.path, "areas": self.areas}

    def lines(self) -> list[str]:
        total = sum(self.areas.values())
        largest_first = sorted(self.areas.items(), key=lambda pair: -pair[1])
        width = len(f"{total:,}")
        rows = [
            f"  {area / total:6.1%}  {area:{width},} px  {label}" for label, area in largest_first if area
        ]
        return [self.path, *rows]

    def columns(self) -> dict[str, Any]:
        return {f"predicted_{label}": area for label, area in self.areas.items()}


def segment_files(
    model: SegmentationModel, inputs: Inputs, batch_size: int | None, precision: str
) -> Iterator[Result]:
    """`batch_size` counts tiles."""
    runner = Runner(model, precision)

    def segment(item: Item) -> Result:
        try:
            image = as_image(item, model.preprocessing)
        except ImageError as error:
            return Result(str(item), error=str(error))
        mask = mask_of(model, runner, image, batch_size)
        areas = mask.flatten().bincount(minlength=len(model.labels))
        return Result(str(item), mask.numpy(), dict(zip(model.labels, areas.tolist())))

    return map(segment, inputs.images)


@torch.inference_mode()
def mask_of(
    model: SegmentationModel, runner: Runner, image: Image.Image, batch_size: int | None = None
) -> Tensor:
    return runner.run(lambda forward: {"mask": class_map(model, forward, image, batch_size)})["mask"]
