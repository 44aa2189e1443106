"""From class numbers back to a mask, spelled as the training masks were."""

import csv
import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from vit.tasks.segment.legend import IGNORE, Legend


def mask_image(class_map: np.ndarray, legend: Legend | None) -> Image.Image:
    """The inverse of reading a mask, to be saved as PNG. Without a legend, it holds the class numbers."""
    numbers = class_map.astype(np.uint8, copy=False)
    if legend is None:
        return Image.fromarray(numbers)
    if legend.kind == "colour":
        return _with_palette(numbers, dict(enumerate(legend.values)) | {IGNORE: _no_class(legend)})

    values = np.full(IGNORE + 1, _no_class(legend), dtype=np.uint16)
    values[: len(legend.values)] = legend.values
    if values.max() > 255:
        return Image.fromarray(values[numbers])
    spelled = values.astype(np.uint8)[numbers]
    if legend.kind == "grey":
        return Image.fromarray(spelled)
    return _with_palette(spelled, dict(zip(legend.values, legend.colours)))


def classes_file(labels: Sequence[str], legend: Legend | None) -> str:
    """The text of a classes.csv for these masks. With it, they keep their classes when they are trained on."""
    legend = legend or Legend("grey", tuple(range(len(labels))))
    columns: dict[str, Sequence[str | int]] = {"name": labels}
    if legend.kind != "colour":
        columns["value"] = legend.values
    if colours := legend.values if legend.kind == "colour" else legend.colours:
        columns["colour"] = [f"#{colour:06x}" for colour in colours]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([list(columns), *zip(*columns.values())])
    return text.getvalue()


def _no_class(legend: Legend) -> int:
    """The value for IGNORE: one that the data had for it, or else the brightest that no class has."""
    brightest = 0xFFFFFF if legend.kind == "colour" else 255
    unused = (value for value in range(brightest, -1, -1) if value not in legend.values)
    return legend.ignored[0] if legend.ignored else next(unused)


def _with_palette(indices: np.ndarray, colours: dict[int, int]) -> Image.Image:
    """Every index has a colour, grey if none is given, so that all masks share one palette."""
    image = Image.fromarray(indices)
    image.putpalette(b"".join(colours.get(index, index * 0x010101).to_bytes(3) for index in range(256)))
    return image
