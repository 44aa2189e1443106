"""The mask of each photo, and the area of each class in it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from PIL import Image

from vit.data.decoding import Item, as_image
from vit.data.examples import Batch
from vit.data.images import ImageError
from vit.data.inputs import Inputs
from vit.data.result_folder import Layout
from vit.preprocessing import Preprocessing
from vit.speed.acceleration import unwrapped
from vit.tasks.segment.data.writing import classes_file, mask_image
from vit.tasks.segment.legend import Legend
from vit.tasks.segment.models.base import SegmentationModel
from vit.tasks.segment.overlay import Colour, class_colours, overlay
from vit.tasks.segment.stitching import class_map
from vit.tasks.segment.views import choose_view
from vit.training.objective import Forward
from vit.training.runner import Runner

LAYOUT = Layout(
    "areas.csv",
    {"mask": "masks/{}.png", "overlay": "overlays/{}.jpg"},
    {"classes.csv": lambda model: classes_file(model.labels, model.config.legend)},
)


@dataclass(frozen=True)
class Style:
    """What a model's results share to draw themselves, so that none of them has to keep the model."""

    preprocessing: Preprocessing
    legend: Legend | None
    colours: Sequence[Colour | None]


@dataclass(frozen=True, eq=False)
class Result:
    source: Item = field(repr=False)  # A file is kept by its name alone, and is read again for an overlay.
    style: Style = field(repr=False)
    path: str
    # Each pixel's class number, as bytes, upright and at the photo's own size: (height, width).
    mask: np.ndarray | None = field(default=None, repr=False)
    areas: dict[str, int] = field(default_factory=dict)  # in pixels, for every class of the model
    view: str | None = None  # "whole" or "tiles"
    error: str | None = None

    def mask_image(self) -> Image.Image:
        """The mask, spelled as the training masks were."""
        return mask_image(self._found_mask(), self.style.legend)

    def overlay(self) -> Image.Image:
        """The photo, tinted with each pixel's class."""
        mask = self._found_mask()
        photo = as_image(self.source, self.style.preprocessing)
        if (photo.height, photo.width) != mask.shape:
            raise ImageError(f"{self.path}: it has changed since its mask was predicted")
        return overlay(photo, mask, self.style.colours)

    def pictures(self) -> dict[str, Image.Image]:
        return {"mask": self.mask_image(), "overlay": self.overlay()}

    def record(self) -> dict[str, Any]:
        height, width = self._found_mask().shape
        return {"path": self.path, "width": width, "height": height, "view": self.view, "areas": self.areas}

    def lines(self) -> list[str]:
        """The largest class comes first, and those that do not occur are left out."""
        height, width = self._found_mask().shape
        total = height * width
        digits = len(f"{total:,}")
        ranked = sorted(self.areas.items(), key=lambda pair: pair[1], reverse=True)
        rows = [f"  {area / total:6.1%}  {area:{digits},} px  {label}" for label, area in ranked if area]
        return [f"{self.path} ({width}×{height}, {'in tiles' if self.view == 'tiles' else 'whole'})", *rows]

    def columns(self) -> dict[str, Any]:
        areas = {f"predicted_{label}": area for label, area in self.areas.items()}
        return areas | {"pixels": sum(self.areas.values()), "view": self.view}

    def _found_mask(self) -> np.ndarray:
        if self.mask is None:
            raise ImageError(self.error)
        return self.mask


def segment_files(
    model: SegmentationModel, inputs: Inputs, batch_size: int | None, precision: str
) -> Iterator[Result]:
    """The photos are taken one at a time, and `batch_size` counts the tiles of one."""
    runner = Runner(model, precision)
    legend = model.config.legend
    style = Style(model.preprocessing, legend, class_colours(model.labels, legend))

    def answer(item: Item) -> Result:
        try:
            image = as_image(item, model.preprocessing)
        except ImageError as error:
            return Result(item, style, str(item), error=str(error))
        mask, view = segment(runner, image, batch_size)
        areas = mask.flatten().bincount(minlength=len(model.labels)).tolist()
        return Result(item, style, str(item), mask.numpy(), dict(zip(model.labels, areas)), view)

    return map(answer, inputs.images)


@torch.inference_mode()
def segment(runner: Runner, image: Image.Image, batch_size: int | None = None) -> tuple[torch.Tensor, str]:
    """The class map of the runner's model, and the name of the view that it took."""
    model = unwrapped(runner.model)

    def work(forward: Forward) -> Batch:
        view = choose_view(model, image)
        return {view.name: class_map(model, forward, image, batch_size, view.size)}

    [(view, mask)] = runner.run(work).items()
    return mask, view
