"""A contact sheet: rows of whole photos, each with a caption."""

from collections.abc import Sequence
from textwrap import wrap
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from vit.data.decoding import as_image
from vit.data.images import ImageError
from vit.files import PathLike
from vit.preprocessing import Preprocessing
from vit.text import plain

SIDE = 2.0  # inches: the square into which each photo is fitted
GAP = 0.15
LINE = 0.16  # the height of a line of text
TITLE = 0.45
THUMBNAIL = (256, 256)
LETTERS = 29  # in a line of a caption
MOST_LINES = 3  # for each line that a caption was given


class Tile(NamedTuple):
    image: PathLike | np.ndarray | Image.Image | None  # a file or pixels, or None if there is nothing to show
    caption: str = ""  # It may have several lines. Long ones are wrapped.
    frame: str | None = None  # a colour, for a photo that is to stand out


def contact_sheet(
    rows: Sequence[Sequence[Tile | None]], title: str = "", preprocessing: Preprocessing | None = None
) -> Figure:
    """Rows may differ in length, and None leaves a gap.

    Files are read as for `preprocessing`, and one that cannot be read says so.
    """
    captions = [[_wrapped(tile.caption) if tile else [] for tile in row] for row in rows]
    heights = [SIDE + GAP + LINE * max(map(len, row), default=0) + GAP / 2 for row in captions]
    width = GAP + (SIDE + GAP) * max([2, *map(len, rows)])
    heading = wrap(plain(title), int(10 * width))
    top = TITLE + 1.25 * LINE * (len(heading) - 1) if heading else GAP
    height = top + sum(heights)

    figure = Figure(figsize=(width, height))
    figure.text(GAP / width, 1 - GAP / height, "\n".join(heading), size=11, va="top", parse_math=False)
    for row, row_captions, row_height in zip(rows, captions, heights):
        for column, (tile, lines) in enumerate(zip(row, row_captions)):
            if tile is None:
                continue
            left = GAP + column * (SIDE + GAP)
            axes = figure.add_axes((left / width, 1 - (top + SIDE) / height, SIDE / width, SIDE / height))
            _draw_photo(axes, tile, preprocessing)
            axes.set_xlabel("\n".join(lines), size=8, parse_math=False)
        top += row_height
    return figure


def _draw_photo(axes: Axes, tile: Tile, preprocessing: Preprocessing | None) -> None:
    axes.set(xticks=[], yticks=[], anchor="S", facecolor="0.93")
    axes.spines[:].set(color=tile.frame or "0.75", linewidth=3 if tile.frame else 0.5)
    photo = _thumbnail(tile, preprocessing)
    if photo is None:
        axes.text(0.5, 0.5, "no photo to show", ha="center", va="center", size=9, color="0.4")
    else:
        axes.imshow(photo)


def _thumbnail(tile: Tile, preprocessing: Preprocessing | None) -> Image.Image | None:
    source = tile.image
    if source is None:
        return None
    try:
        if not isinstance(source, Image.Image):
            source = as_image(source if isinstance(source, np.ndarray) else str(source), preprocessing)
    except ImageError:
        return None
    photo = source.convert("RGB")  # a copy, so the caller's image keeps its size
    photo.thumbnail(THUMBNAIL)
    return photo


def _wrapped(caption: str) -> list[str]:
    """A line that is too long even when wrapped loses its middle, since paths differ most at their ends."""
    lines = []
    for line in map(plain, caption.split("\n")):
        parts = wrap(line, LETTERS, break_on_hyphens=False)
        if len(parts) > MOST_LINES:
            end = line[-LETTERS * (MOST_LINES - 1) :]
            parts = [line[: LETTERS - 1] + "…", *wrap(end, LETTERS, break_on_hyphens=False)]
        lines += parts
    return lines
