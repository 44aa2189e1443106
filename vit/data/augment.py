"""Augmentation of a whole batch at once, on the device where it lies.

Nothing here draws random numbers. Each image brings a row of its own, its `dice`, and images are mixed
only in neighbouring pairs, so a batch gives the same result whole or cut up among several GPUs.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

DICE = 13  # uniform numbers in [0, 1) for each image
MOVING_DICE = 7
LIGHTING_DICE = 2
DISTORTING_DICE = MOVING_DICE + LIGHTING_DICE


@dataclass(frozen=True)
class Distortion:
    """The changes that are made to each image alone."""

    warp: float = 0.0  # the most that each entry of the 2×2 matrix moves: zoom, rotation and shear
    shift: float = 0.0  # the largest move, as a share of the side
    flip: bool = False  # mirror half of the images; wrong for text, and whenever left and right matter
    light: float = 0.0  # the largest relative change in brightness and in contrast

    @property
    def moves(self) -> bool:
        return bool(self.warp or self.shift or self.flip)


@dataclass(frozen=True)
class Augmentation(Distortion):
    mixup: float = 0.0  # the share of images that are blended with another
    cutmix: float = 0.0  # the share of images that get a rectangle from another


def augment(pixels: Tensor, targets: Tensor, dice: Tensor, how: Augmentation) -> tuple[Tensor, Tensor]:
    """Pixels (batch, channels, height, width) from 0 to 255, and class probabilities (batch, classes)."""
    distorting, mixing = dice.split([DISTORTING_DICE, 4], dim=1)
    pixels = distort(pixels, distorting, how)
    if how.mixup or how.cutmix:
        pixels, targets = _mix(pixels, targets, mixing, how)
    return pixels, targets


def distort(pixels: Tensor, dice: Tensor, how: Distortion) -> Tensor:
    geometry, light = dice.split([MOVING_DICE, LIGHTING_DICE], dim=1)
    if how.moves:
        pixels = move(pixels, moving_grid(pixels, geometry, how))
    if how.light:
        pixels = relight(pixels, light, how)
    return pixels


def moving_grid(pixels: Tensor, dice: Tensor, how: Distortion) -> Tensor:
    """Where each new pixel is taken from, by one affine map for each image: (batch, height, width, 2).

    Coordinates run from -1 to 1, so the side is 2 long.
    """
    dice = dice * 2 - 1
    matrix = torch.eye(2, device=pixels.device) + how.warp * dice[:, :4].reshape(-1, 2, 2)
    affine = torch.cat([matrix, 2 * how.shift * dice[:, 4:6, None]], dim=2)  # (batch, 2, 3)
    if how.flip:
        affine[:, 0] *= torch.where(dice[:, 6:] < 0, -1.0, 1.0)
    return F.affine_grid(affine, list(pixels.shape), align_corners=False)


def move(pixels: Tensor, grid: Tensor) -> Tensor:
    return F.grid_sample(pixels, grid, padding_mode="border", align_corners=False)


def relight(pixels: Tensor, dice: Tensor, how: Distortion) -> Tensor:
    brightness, contrast = (1 + how.light * (dice * 2 - 1)).T[..., None, None, None]
    mean = pixels.mean(dim=(1, 2, 3), keepdim=True)
    return ((pixels - mean) * contrast + mean * brightness).clamp(0, 255)


def _mix(pixels: Tensor, targets: Tensor, dice: Tensor, how: Augmentation) -> tuple[Tensor, Tensor]:
    """Mixup and CutMix are one operation: take a share of each pixel, and of the label, from a partner."""
    choice, amount, y, x = dice.T[..., None, None, None]  # each (batch, 1, 1, 1)
    rows, columns = ((torch.arange(side, device=pixels.device) + 0.5) / side for side in pixels.shape[2:])
    reach = amount.sqrt() / 2
    rectangle = ((rows[:, None] - y).abs() < reach) & ((columns - x).abs() < reach)
    blend = torch.where(choice < how.cutmix + how.mixup, amount, 0.0)
    share = torch.where(choice < how.cutmix, rectangle, blend)

    # The partners are 0↔1, 2↔3 and so on. An odd one out is its own.
    index = torch.arange(len(pixels), device=pixels.device)
    partner = torch.where(index % 2 == 0, index + 1, index - 1).clamp(max=len(pixels) - 1)
    return pixels.lerp(pixels[partner], share), targets.lerp(targets[partner], share.mean(dim=(2, 3)))
