"""All 16 bits of an image's values. Pillow clips grey at 255, and of colour it keeps only the upper 8 bits."""

import re
import sys
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from vit.data.colours import SATURATED
from vit.files import PathLike

# Pillow's names for 16-bit colour without transparency end in the byte order: big, little, or the machine's own.
COLOUR_LAYOUT = re.compile("RGBX?;16[BLN]")
OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def is_deep_grey(image: Image.Image) -> bool:
    return image.mode.startswith("I")


def is_deep_colour(image: Image.Image) -> bool:
    """Only the header tells, so this must be asked before the image is decoded."""
    if image.format not in ("PNG", "TIFF") or image.has_transparency_data:
        return False
    return all(COLOUR_LAYOUT.fullmatch(_layout(tile.args)) for tile in getattr(image, "tile", []))


def deep_values(image: Image.Image, path: PathLike) -> np.ndarray:
    """Of a deep image that has just been opened from `path`: (height, width) or (height, width, 3), upright."""
    if is_deep_grey(image):
        return _grey_values(image)
    # When Pillow is told the wrong byte order, the 8 bits that it keeps are the lower ones.
    with Image.open(path, formats=["PNG", "TIFF"]) as again:
        again.tile = [tile._replace(args=_in_other_order(tile.args)) for tile in again.tile]
        lower = _upright(again)
    return _upright(image).astype(np.uint16) * 256 + lower


def _grey_values(image: Image.Image) -> np.ndarray:
    values = _upright(image).astype(np.int32)
    if values.min() < 0 or values.max() > SATURATED:
        raise ValueError("its pixels do not fit in 16 bits: save it with 8 or 16 bits")
    values[values == image.info.get("transparency", -1)] = SATURATED
    return values


def _upright(image: Image.Image) -> np.ndarray:
    ImageOps.exif_transpose(image, in_place=True)
    return np.asarray(image)


def _layout(arguments: Any) -> str:
    """A PNG's decoder is given the layout alone, and a TIFF's has further arguments after it."""
    return arguments if isinstance(arguments, str) else arguments[0]


def _in_other_order(arguments: Any) -> Any:
    layout = _layout(arguments)
    swapped = layout[:-1] + OTHER_ORDER[layout[-1]]
    return swapped if isinstance(arguments, str) else (swapped, *arguments[1:])
