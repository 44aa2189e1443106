"""How a photo becomes a model's input. It is saved with the weights, which only work with their own."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from vit.checks import check_choice, check_counts

MAX_PIXELS = 80_000_000  # in one image

GreyRange = tuple[int, int]  # the values of a 16-bit image that are black and white
FULL_RANGE = (0, 65535)
# How images were read before a model stored that with its weights.
EARLIER_READING: dict[str, Any] = {"grey_range": FULL_RANGE, "colour_profiles": False}


@dataclass(frozen=True)
class Preprocessing:
    """Resize, cut out the centre, then (pixel / 255 - mean) / std."""

    resize: tuple[int, int]  # (height, width)
    size: tuple[int, int]  # (height, width) of the centre that is kept
    mean: tuple[float, ...]
    std: tuple[float, ...]
    interpolation: str = "bilinear"
    keep_proportions: bool = False  # grow or shrink until `resize` is just covered, without stretching
    # Libraries differ in how they halve an odd margin, and one pixel shows in the logits.
    margin_rounding: str = "down"
    # The last two say how `vit.load_image` reads a file for this model.
    grey_range: GreyRange | None = None  # With None, each 16-bit image is read at the bit depth that it uses.
    colour_profiles: bool = True  # whether an embedded profile is applied

    @classmethod
    def plain(cls, size: tuple[int, int], channels: int) -> Self:
        """The whole image, squeezed to `size`, with values from -1 to 1."""
        return cls(resize=size, size=size, mean=(0.5,) * channels, std=(0.5,) * channels)

    def at_size(self, size: tuple[int, int]) -> Self:
        """The same view of a photo, in another number of pixels."""
        height, width = (side * new // old for side, new, old in zip(self.resize, size, self.size))
        return replace(self, resize=(height, width), size=size)

    def uncropped(self) -> Self:
        """The whole photo, squeezed to the same size."""
        return replace(self, resize=self.size, keep_proportions=False)

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, list):  # as JSON gives it back
                object.__setattr__(self, name, tuple(value))
        check_choice(self, interpolation=[kind.name.lower() for kind in Image.Resampling])
        check_choice(self, margin_rounding=("down", "even"))
        check_choice(self, keep_proportions=(True, False), colour_profiles=(True, False))
        check_counts(self, 2, "resize", "size")
        match self.grey_range:
            case None:
                pass
            case (int(black), int(white)) if 0 <= black < white <= FULL_RANGE[1]:
                pass
            case other:
                raise ValueError(f"grey_range must be black and then white, from 0 to 65535, not {other!r}")
        if not all(isinstance(x, Real) and math.isfinite(x) for x in (*self.mean, *self.std)):
            raise ValueError(f"mean {self.mean} and std {self.std} must be numbers")
        if len(self.mean) != len(self.std) or min(self.std) <= 0:
            raise ValueError(f"mean {self.mean} and std {self.std} must pair up, and std must be positive")
        if not all(0 < kept <= side for kept, side in zip(self.size, self.resize, strict=True)):
            raise ValueError(f"cannot cut {self.size} out of an image resized to {self.resize}")

    def __call__(self, image: Image.Image) -> Tensor:
        """(channels, height, width), ready for the model."""
        return self.normalize(self.pixels(image).float())

    def pixels(self, image: Image.Image) -> Tensor:
        """The resized centre of the image, still as bytes: (channels, height, width)."""
        if len(self.mean) not in (1, 3):
            raise ValueError(f"photos have 1 or 3 channels, and this model takes {len(self.mean)}")
        if math.prod(self.size) > MAX_PIXELS:
            height, width = self.size
            raise ValueError(
                f"{height}×{width} is too large: the limit is {MAX_PIXELS // 10**6} million pixels"
            )
        mode = "L" if len(self.mean) == 1 else "RGB"
        if image.mode != mode:
            image = image.convert(mode)
        # Resize only the part that is kept: all of a long strip could fill the memory.
        image = image.resize(self.size[::-1], Image.Resampling[self.interpolation.upper()], self.box(image))
        return torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1)

    def box(self, image: Image.Image) -> tuple[float, float, float, float]:
        """The part of the image that is kept: (left, top, right, bottom)."""
        height, width = self.resize
        if self.keep_proportions:
            height, width = (
                max(height, width * image.height // image.width),
                max(width, height * image.width // image.height),
            )
        rows, columns = self.size
        whole: Callable[[float], int] = int if self.margin_rounding == "down" else round
        top, left = whole((height - rows) / 2), whole((width - columns) / 2)
        return (
            left * image.width / width,
            top * image.height / height,
            (left + columns) * image.width / width,
            (top + rows) * image.height / height,
        )

    def normalize(self, pixels: Tensor) -> Tensor:
        """Floats from 0 to 255, channels third from last -> the model's input."""
        mean, std = self._mean_and_std(pixels)
        return (pixels / 255 - mean) / std

    def denormalize(self, images: Tensor) -> Tensor:
        """The inverse of `normalize`."""
        mean, std = self._mean_and_std(images)
        return (images * std + mean) * 255

    def _mean_and_std(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        # A blocking copy would make every training step wait for the GPU to finish the one before.
        # On Apple's GPU it has to block, or it may read the numbers after they have been freed.
        numbers = torch.tensor([self.mean, self.std]).to(pixels, non_blocking=pixels.is_cuda)
        mean, std = numbers[..., None, None]
        return mean, std
