"""Augmentation under which a mask stays on its image. As in vit/data/augment.py, each example brings its dice."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from vit.data.augment import LIGHTING_DICE, MOVING_DICE, Distortion, move, moving_grid, relight
from vit.devices import send
from vit.tasks.segment.legend import IGNORE
from vit.tasks.segment.training.tile_set import TileSet

DISTORTING_DICE = MOVING_DICE + LIGHTING_DICE
CROPPING_DICE = 5


def distort(pixels: Tensor, masks: Tensor, dice: Tensor, how: Distortion) -> tuple[Tensor, Tensor]:
    """Pixels (batch, channels, height, width) from 0 to 255, and class numbers (batch, height, width)."""
    geometry, light = dice.split([MOVING_DICE, LIGHTING_DICE], dim=1)
    if how.moves:
        grid = moving_grid(pixels, geometry, how)
        pixels = move(pixels, grid)
        # What comes from outside the image is filled with 0, so 0 stands for IGNORE on the way.
        moved = F.grid_sample(masks[:, None].float() - IGNORE, grid, mode="nearest", align_corners=False)
        masks = (moved[:, 0] + IGNORE).to(masks.dtype)
    if how.light:
        pixels = relight(pixels, light, how)
    return pixels, masks


class Crops:
    """Squares from the tiles, mirrored and turned, and the same squares of their masks and maps.

    The backbone saw each tile upright and whole, so its maps still tell left from right and sky from ground.
    """

    def __init__(self, tiles: TileSet, side: int) -> None:
        self.layers = tiles.layers
        # A crop is made of cells, which are the smallest pieces that hold whole pixels of every layer.
        self.cells = [math.gcd(*(layer.shape[axis] for layer in self.layers)) for axis in (1, 2)]
        tile = tiles.pixels.shape[1:3]
        self.taken = [
            min(cells, math.ceil(side * cells / length)) if side else cells
            for cells, length in zip(self.cells, tile)
        ]

    def __call__(self, chosen: Tensor, dice: Tensor) -> list[Tensor]:
        """A crop of each chosen tile, from every layer: (batch, channels, rows, columns)."""
        return [self.cut(layer, chosen, dice) for layer in self.layers]

    def cut(self, layer: Tensor, chosen: Tensor, dice: Tensor) -> Tensor:
        device = chosen.device
        chosen, dice = chosen.to(layer.device), dice.to(layer.device)
        rows = self.places(layer, 0, dice[:, 0:2])[:, :, None]  # (batch, rows, 1)
        columns = self.places(layer, 1, dice[:, 2:4])[:, None, :]  # (batch, 1, columns)
        _, height, width, channels = layer.shape
        index = (chosen[:, None, None] * height + rows) * width + columns  # (batch, rows, columns)
        if self.is_square():
            index = torch.where(dice[:, 4, None, None] < 0.5, index.mT, index)
        crops = layer.view(-1, channels).index_select(0, index.flatten()).view(*index.shape, channels)
        return send(crops, device).permute(0, 3, 1, 2)

    def places(self, layer: Tensor, axis: int, dice: Tensor) -> Tensor:
        """Each crop's rows, or its columns, forwards or backwards: (batch, count)."""
        cells, taken = self.cells[axis], self.taken[axis]
        per_cell = layer.shape[1 + axis] // cells
        # A crop may be drawn partly outside the tile, and is pushed back. Otherwise the edges would be rare.
        first_cell = (dice[:, :1] * (cells + taken - 1)).long() - (taken - 1)
        first = first_cell.clamp(0, cells - taken) * per_cell
        places = first + torch.arange(taken * per_cell, device=layer.device)
        return torch.where(dice[:, 1:] < 0.5, places.flip(1), places)

    def is_square(self) -> bool:
        """Whether rows and columns can change places."""
        return all(
            layer.shape[1] * self.taken[0] // self.cells[0] == layer.shape[2] * self.taken[1] // self.cells[1]
            for layer in self.layers
        )
