"""Whether a large photo shows more ground than the training photos did, or the same in more pixels.

A large aerial image shows more ground, so it keeps the model's scale and goes in tiles. A phone's photo of a pet
shows one pet, as each small training photo did, so it is shrunk to their size. The size does not tell which of
the two a photo is. So the model is shown both views, and the one that looks more like its training tiles is taken.
"""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor

from vit.data.dataset import Split
from vit.data.decoding import as_image
from vit.speed.precision import finite
from vit.tasks.segment.models.base import SegmentationModel
from vit.tasks.segment.stitching import cut_tile
from vit.tasks.segment.tiles import Size, working_size

VIEWS = ("auto", "whole", "tiles")

CLEARLY_LARGER = 1.5  # times the side of a usual training photo
# The whole view wins if its strangeness is below this share of every tile's. In doubt, the model's scale is kept.
NEARER = 0.95
PLACES = ((0.5, 0.5), (0.15, 0.2), (0.85, 0.8))  # of the tiles that are compared: how far down, and across
PHOTOS_TO_REMEMBER = 24


class View(NamedTuple):
    name: str  # "whole" or "tiles"
    size: Size  # at which the model sees the photo


def with_view(model: SegmentationModel, view: str) -> SegmentationModel:
    """A model with the same weights that takes this view of every photo."""
    if view not in VIEWS:
        raise ValueError(f"unknown view {view!r}: choose from {', '.join(VIEWS)}")
    viewing = copy.copy(model)
    viewing.view = view
    if view == "tiles" and not model.config.scale:  # It has no scale of its own, so it takes the photo's.
        viewing.config = replace(model.config, scale=1.0)
    return viewing


def choose_view(model: SegmentationModel, image: Image.Image) -> View:
    photo, tile, config = (image.height, image.width), model.preprocessing.size, model.config
    times_larger = math.sqrt(math.prod(photo) / config.photo_pixels) if config.photo_pixels else math.inf
    whole = View("whole", working_size(photo, tile, config.scale / times_larger))
    tiles = View("tiles", working_size(photo, tile, config.scale))
    if model.view == "whole":
        return whole
    if tiles.size == tile:
        return View("whole", tile)
    if model.view == "tiles" or not config.look_dim or times_larger < CLEARLY_LARGER:
        return tiles
    # Shrinking a wide landscape evens it out, so it may look more usual than any training tile does.
    # The clamp keeps that from counting in its favour.
    of_whole = _strangeness(model, image, whole.size).mean().clamp(min=1)
    is_nearer = of_whole < NEARER * _strangeness(model, image, tiles.size).min()
    return whole if is_nearer else tiles


def learn_look(model: SegmentationModel, train: Split) -> None:
    """Have a trained model, in eval mode, remember a tile from each of a few of its training photos."""
    count = min(PHOTOS_TO_REMEMBER, len(train))
    features, sizes = [], []
    for turn in range(count):
        image = as_image(train.images[turn * len(train) // count], model.preprocessing)
        sizes.append((image.height, image.width))
        size = working_size(sizes[-1], model.preprocessing.size, model.config.scale)
        features.append(_features(model, image, size, [PLACES[turn % len(PLACES)]]))
    model.remember_look(torch.cat(features), sizes)


def _strangeness(model: SegmentationModel, image: Image.Image, size: Size) -> Tensor:
    """For a few tiles, the mean square of their features' z-scores. It is about 1 for a training tile."""
    mean, spread = model.look.float()
    return ((_features(model, image, size, PLACES) - mean) / spread).square().mean(dim=1)


@torch.no_grad()
def _features(
    model: SegmentationModel, image: Image.Image, size: Size, places: Sequence[tuple[float, float]]
) -> Tensor:
    height, width = model.preprocessing.size
    corners = {
        (round(down * (size[0] - height)), round(across * (size[1] - width))) for down, across in places
    }
    pixels = torch.stack([cut_tile(image, model.preprocessing, size, corner) for corner in sorted(corners)])
    weight = next(model.parameters())
    images = model.preprocessing.normalize(pixels.to(weight.device).float())
    return finite(model.features(images.to(weight.dtype))).float()
