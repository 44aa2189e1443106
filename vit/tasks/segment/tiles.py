"""From a photo of any size to the model's fixed view: one squeezed picture, or overlapping tiles."""

import math
from itertools import product

import torch.nn.functional as F
from torch import Tensor

Size = tuple[int, int]  # height and width

MOST_SQUEEZE = 1.5  # A side up to this many tiles long is squeezed into one.


def working_size(photo: Size, tile: Size, scale: float) -> Size:
    """The size at which the model sees the photo. Each side is one tile long, or much longer.

    `scale` is the model's pixels for each of the photo's. With 0, every photo is squeezed into one tile.
    """
    height, width = (
        side if own * scale <= MOST_SQUEEZE * side else round(own * scale) for own, side in zip(photo, tile)
    )
    return height, width


def tile_starts(length: int, tile: int, overlap: int = 0) -> list[int]:
    """Where tiles begin along one side. They are evenly spread, and neighbours share `overlap` or more."""
    if length <= tile:
        return [0]
    steps = math.ceil((length - tile) / (tile - overlap))
    return [round(step * (length - tile) / steps) for step in range(steps + 1)]


def tile_corners(size: Size, tile: Size) -> list[tuple[int, int]]:
    """The top and the left of the fewest tiles that cover this size."""
    return list(product(tile_starts(size[0], tile[0]), tile_starts(size[1], tile[1])))


def resize_mask(mask: Tensor, size: Size) -> Tensor:
    """Each pixel takes the nearest one's class. A blend of classes 1 and 3 would be class 2.

    PyTorch's plain "nearest" would move the mask by half a pixel against its image.
    """
    return F.interpolate(mask[None, None], size, mode="nearest-exact")[0, 0]
