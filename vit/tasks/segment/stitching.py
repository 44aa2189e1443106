"""From a photo of any size to the class of each of its pixels, without ever holding all the logits.

The tiles go through the model in reading order. Where two overlap, one fades into the other, so a tile counts
least at its border, where the model sees least. Each finished block of logits is enlarged to the photo's own
pixels, a strip at a time, and only the winning class is kept.
"""

from collections.abc import Iterator
from itertools import batched, pairwise, product
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from vit.preprocessing import Preprocessing
from vit.speed.precision import finite
from vit.tasks.segment.models.base import SegmentationModel
from vit.tasks.segment.tiles import Size, tile_starts, working_size
from vit.training.objective import Forward

OVERLAP = 1 / 8  # of a tile's side
LOGITS_PER_BATCH = 2**24
LOGITS_PER_STRIP = 2**20


class Span(NamedTuple):
    """One tile's place along one side, in pixels of the working size."""

    start: int  # of the tile
    first: int  # The pixels from `first` to `last` are finished with this tile. The next one's `first` is `last`.
    last: int
    fade: int  # how many pixels it takes for one tile to fade into the next


@torch.no_grad()
def class_map(
    model: SegmentationModel,
    forward: Forward,
    image: Image.Image,
    batch_size: int | None = None,
    size: Size | None = None,
) -> Tensor:
    """Each pixel's class number, as bytes on the CPU: (height, width). `forward` is a `Runner`'s.

    `size` is that at which the model sees the photo. By default it follows from the model's scale.
    """
    photo = (image.height, image.width)
    tile = model.preprocessing.size
    size = size or working_size(photo, tile, model.config.scale)
    down, across = spans(size[0], tile[0]), spans(size[1], tile[1])

    corners = [(row.start, column.start) for row, column in product(down, across)]
    logits = _each_tiles_logits(model, forward, image, size, corners, batch_size)
    classes = torch.empty(photo, dtype=torch.uint8)
    for row, column, block in _blended(logits, down, across):
        rows, ys = _photos_pixels(row, size[0], photo[0])
        columns, xs = _photos_pixels(column, size[1], photo[1])
        if size == photo:
            classes[rows, columns] = block.max(dim=0).indices.byte().cpu()  # `argmax` is slower on a CPU.
        else:
            _fill_with_winners(classes[rows, columns], block, ys, xs)
    return classes


def spans(length: int, tile: int) -> list[Span]:
    """The tiles along one side. Neighbours fade into each other in the middle of what they share."""
    fade = max(1, round(OVERLAP * tile))
    starts = tile_starts(length, tile, fade)
    joints = [(before + tile + after - fade) // 2 for before, after in pairwise(starts)]
    edges = pairwise([0, *joints, length - 1])
    return [Span(start, first, last, fade) for start, (first, last) in zip(starts, edges)]


def cut_tile(image: Image.Image, preprocessing: Preprocessing, size: Size, corner: tuple[int, int]) -> Tensor:
    """The tile at (top, left) of the photo resized to `size`, as bytes: (channels, height, width).

    Only this part is resized, since a model that enlarges its photos could fill the memory with a whole one.
    """
    (top, left), (height, width) = corner, preprocessing.size
    box = (
        left * image.width / size[1],
        top * image.height / size[0],
        (left + width) * image.width / size[1],
        (top + height) * image.height / size[0],
    )
    tile = image.resize((width, height), Image.Resampling[preprocessing.interpolation.upper()], box)
    tile = tile.convert("L" if len(preprocessing.mean) == 1 else "RGB")
    return torch.from_numpy(np.atleast_3d(np.array(tile))).permute(2, 0, 1)


def _each_tiles_logits(
    model: SegmentationModel,
    forward: Forward,
    image: Image.Image,
    size: Size,
    corners: list[tuple[int, int]],
    batch_size: int | None,
) -> Iterator[Tensor]:
    """Each is (classes, height, width), in fp32 on the model's device."""
    device = next(model.parameters()).device
    if batch_size is None:
        height, width = model.preprocessing.size
        fitting = LOGITS_PER_BATCH // (len(model.labels) * height * width)
        batch_size = max(1, min(fitting, 4 if device.type == "cpu" else 32))
    for batch in batched(corners, batch_size):
        pixels = torch.stack([cut_tile(image, model.preprocessing, size, corner) for corner in batch])
        logits = forward(model.preprocessing.normalize(pixels.to(device).float())).float()
        finite(logits.sum())  # One inf or NaN spoils the sum.
        yield from logits


def _blended(
    logits: Iterator[Tensor], down: list[Span], across: list[Span]
) -> Iterator[tuple[Span, Span, Tensor]]:
    """Each tile's finished block. All that is kept of earlier tiles is the edge that a later one fades in over."""
    from_above: dict[Span, Tensor] = {}
    for row in down:
        from_left = None
        for column in across:
            block, from_left = _join(from_left, next(logits), column, dim=2)
            block, from_above[column] = _join(from_above.get(column), block, row, dim=1)
            yield row, column, block


def _join(earlier: Tensor | None, tile: Tensor, span: Span, dim: int) -> tuple[Tensor, Tensor]:
    """Fade in over the earlier tile's edge. Gives what is finished, and the edge that the next tile needs."""
    tile = tile.movedim(dim, -1)
    finished = tile[..., span.first - span.start : span.last - span.start + 1]
    edge = tile[..., span.last - span.start :][..., : span.fade].clone()
    if earlier is not None:
        # Half a Hann window. It begins at 0, so the pixel that two blocks share is the same in both.
        share = torch.linspace(0, torch.pi / 2, span.fade, device=tile.device).sin().square()
        finished[..., : span.fade] = torch.lerp(earlier, finished[..., : span.fade], share)
    return finished.movedim(-1, dim), edge


def _photos_pixels(span: Span, length: int, photo: int) -> tuple[slice, Tensor]:
    """Which of the photo's pixels have their centres in a block, along one side, and where in it those lie."""
    centres = (torch.arange(photo, dtype=torch.float64) + 0.5) * length / photo - 0.5
    centres = centres.clamp(0, length - 1)
    begin, end = int((centres < span.first).sum()), int((centres <= span.last).sum())
    return slice(begin, end), (centres[begin:end] - span.first).float()


def _fill_with_winners(classes: Tensor, block: Tensor, ys: Tensor, xs: Tensor) -> None:
    """Interpolate the block's logits at these rows and columns, and write down the class of the largest."""
    if not classes.numel():
        return
    block = block.permute(1, 2, 0).contiguous()  # The largest is found soonest along the last dimension.
    ys, xs = ys.to(block.device), xs.to(block.device)
    rows = max(1, LOGITS_PER_STRIP // (max(len(xs), block.shape[1]) * block.shape[2]))
    for strip, heights in zip(classes.split(rows), ys.split(rows)):
        logits = _interpolated(_interpolated(block, heights, dim=0), xs, dim=1)
        strip.copy_(logits.max(dim=2).indices.byte().cpu())


def _interpolated(logits: Tensor, places: Tensor, dim: int) -> Tensor:
    """Linear interpolation along one of the first two dimensions of (rows, columns, classes)."""
    before = places.long()
    after = (before + 1).clamp(max=logits.shape[dim] - 1)
    share = (places - before).view((-1, 1, 1) if dim == 0 else (1, -1, 1))
    return torch.lerp(logits.index_select(dim, before), logits.index_select(dim, after), share)
