"""Patches of pixels, and which of them the encoder may see. Shapes are for 224×224 pixels in patches of 16."""

import numpy as np
import torch
from einops import rearrange, repeat
from torch import Tensor

from vit.classifier import Grid


def to_patches(images: Tensor, patch_size: int) -> Tensor:
    """(batch, 3, 224, 224) -> (batch, 196, 768): each patch's pixels as one row."""
    return rearrange(images, "b c (rows y) (cols x) -> b (rows cols) (y x c)", y=patch_size, x=patch_size)


def from_patches(patches: Tensor, patch_size: int, grid: Grid) -> Tensor:
    """The inverse of `to_patches`."""
    pattern = "b (rows cols) (y x c) -> b c (rows y) (cols x)"
    return rearrange(patches, pattern, rows=grid[0], y=patch_size, x=patch_size)


def visible_and_hidden(noise: Tensor, mask_ratio: float) -> tuple[Tensor, Tensor]:
    """The places of the visible patches, (batch, 49), and of the hidden ones, (batch, 147).

    `noise` has a random number for each patch, and the patches with the lowest numbers stay visible.
    So every image keeps equally many, and a batch of them is still one tensor.
    """
    count = count_visible(noise.shape[1], mask_ratio)
    shuffled = noise.argsort(dim=1, stable=True)
    return shuffled[:, :count], shuffled[:, count:]


def count_visible(patches: int, mask_ratio: float) -> int:
    count = int(patches * (1 - mask_ratio))
    if not 0 < count < patches:
        raise ValueError(
            f"a mask_ratio of {mask_ratio:g} leaves {count} of {patches} patches visible, and some must be "
            "visible and some hidden: change it, the patch_size or the image_size"
        )
    return count


def take(tokens: Tensor, places: Tensor) -> Tensor:
    """Each image's tokens at its own places: (batch, 196, dim) and (batch, 49) -> (batch, 49, dim)."""
    return tokens.gather(1, repeat(places, "b n -> b n d", d=tokens.shape[2]))


def put(tokens: Tensor, places: Tensor, new: Tensor) -> Tensor:
    """A copy of `tokens` with the `new` ones at these places."""
    return tokens.scatter(1, repeat(places, "b n -> b n d", d=tokens.shape[2]), new)


def fixed_noise(images: Tensor, patch_size: int) -> Tensor:
    """The one mask under which every image is scored, so that errors can be compared: (batch, 196).

    These are whole numbers, which half precision cannot round into ties.
    """
    patches = (images.shape[2] // patch_size) * (images.shape[3] // patch_size)
    ranks = np.random.RandomState(0).permutation(patches)  # the same in every NumPy version
    return torch.from_numpy(ranks).to(images.device, non_blocking=images.is_cuda).expand(len(images), -1)
