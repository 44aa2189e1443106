"""A mask in colours, over its photo."""

import colorsys
from collections.abc import Sequence

import numpy as np
from PIL import Image

from vit.tasks.segment.legend import IGNORE, Legend
from vit.tasks.segment.metrics import has_background

Colour = tuple[int, int, int]

OPACITY = 0.5
IGNORED_COLOUR = (0, 0, 0)
GOLDEN_TURN = 0.618034  # Steps of this part of the colour wheel never come back near an earlier hue.


def class_colours(labels: Sequence[str], legend: Legend | None) -> list[Colour | None]:
    """The data set's own colours if it has any. A background has None, and lets the photo show as it is."""
    own = (legend.colours or (legend.values if legend.kind == "colour" else ())) if legend else ()
    colours: list[Colour | None] = [(value >> 16, value >> 8 & 0xFF, value & 0xFF) for value in own]
    is_colourful = any(max(colour) > min(colour) for colour in colours if colour)  # Grey would hardly show.
    if not is_colourful or len(set(colours)) != len(labels):
        colours = [distinct_colour(index) for index in range(len(labels))]
    if has_background(labels):
        colours[0] = None
    return colours


def distinct_colour(index: int) -> Colour:
    hue = (index - 1) * GOLDEN_TURN % 1
    red, green, blue = colorsys.hsv_to_rgb(hue, (0.6, 0.95)[index % 2], (0.75, 1.0, 1.0)[index % 3])
    return round(255 * red), round(255 * green), round(255 * blue)


def overlay(photo: Image.Image, mask: np.ndarray, colours: Sequence[Colour | None]) -> Image.Image:
    """The photo, tinted with each pixel's class. Pixels that a truth ignores are black."""
    palette = np.zeros((256, 4), np.uint8)  # red, green, blue and opacity
    for index, colour in enumerate(colours):
        if colour:
            palette[index] = (*colour, round(255 * OPACITY))
    palette[IGNORE] = (*IGNORED_COLOUR, 255)

    tint = Image.fromarray(palette[mask])
    picture = photo.convert("RGB")  # a copy
    picture.paste(tint, mask=tint)
    picture.info.clear()
    return picture
