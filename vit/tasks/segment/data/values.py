"""What a pixel of a mask holds, as one whole number.

A grey level or a palette's index is itself. A colour is COLOUR + 0xRRGGBB, unless it is grey: then it is its level.
So black is 0 and white is 255, whether a file was saved as grey or as RGB.
"""

from collections.abc import Iterable

import numpy as np

COLOUR = 1 << 24
SMALL = 32  # Values below this look black, so they were meant as numbers and not as shades.
WHITES = {1, 255, 65535}  # in files of 1, 8 and 16 bits


def values_of(rgb: np.ndarray) -> np.ndarray:
    """(..., 3) -> (...)"""
    red, green, blue = (rgb[..., channel].astype(np.int32) for channel in range(3))
    return np.where((red == green) & (green == blue), red, COLOUR | red << 16 | green << 8 | blue)


def channels_of(values: np.ndarray | list[int]) -> np.ndarray:
    """(...) -> (3, ...)"""
    values = np.asarray(values, dtype=np.int32)
    colours = np.where(values < COLOUR, values * 0x010101, values)
    return np.stack([colours >> 16 & 255, colours >> 8 & 255, colours & 255])


def value_of(colour: int) -> int:
    return colour & 255 if colour == (colour & 255) * 0x010101 else COLOUR + colour


def colour_of(value: int) -> int:
    return value - COLOUR if value >= COLOUR else min(value, 255) * 0x010101


def spelled(value: int) -> str:
    """Such as "128" or "#ff0000"."""
    return f"#{colour_of(value):06x}" if value >= COLOUR else str(value)


def are_numbers(values: Iterable[int]) -> bool:
    """Whether they count classes, as 0, 1, 2 do, and are not shades such as 0, 128. 255 may be either."""
    others = set(values) - {0, 255}
    return bool(others) and max(others) < max(SMALL, 3 * len(others))
