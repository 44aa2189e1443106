"""The images that a model segments best and worst, each beside its truth and its prediction."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from PIL import Image

from vit.data.dataset import Split
from vit.data.decoding import as_image
from vit.data.examples import Batch
from vit.tasks.segment import metrics
from vit.tasks.segment.legend import IGNORE
from vit.tasks.segment.models.base import SegmentationModel
from vit.tasks.segment.overlay import IGNORED_COLOUR, Colour, class_colours, overlay
from vit.tasks.segment.predict import segment
from vit.tasks.segment.scoring import true_mask
from vit.text import caption
from vit.training.runner import Runner

MOST_IMAGES = 4  # in a figure
MOST_IN_LEGEND = 18
SIDE = 320  # of a panel, in pixels


def figures(model: SegmentationModel, name: str, split: Split, measured: Batch) -> dict[str, Figure]:
    """With two classes the images are ranked by their Dice, and with more by their mIoU."""
    overlaps = measured["overlaps"].cpu()
    is_binary = len(model.labels) == 2
    metric = "Dice" if is_binary else "mIoU"
    scores = metrics.dice_of_each(overlaps, model.labels) if is_binary else metrics.miou_of_each(overlaps)
    ranked = [row for row in scores.argsort(stable=True).tolist() if not scores[row].isnan()]
    if not ranked:
        return {}
    better_half = ranked[len(ranked) // 2 :][::-1]
    count = min(MOST_IMAGES, len(better_half))
    # An image that rightly shows nothing has a perfect score, and is dull to look at.
    best = sorted(better_half, key=lambda row: not overlaps[row, 1:, 1].any())

    runner = Runner(model, "auto")
    drawn = {}
    for which, rows in {"best": best[:count], "worst": ranked[:count]}.items():
        notes = [f"{metric} {scores[row]:.3f}" for row in rows]
        drawn[f"{which}.png"] = _sheet(model, runner, split, rows, notes)
        drawn[f"{which}.png"].suptitle(f"The {which} {count} of {len(split):,} {name} images")
    return drawn


def _sheet(
    model: SegmentationModel, runner: Runner, split: Split, rows: list[int], notes: list[str]
) -> Figure:
    """A column for each image: the photo, the truth, and the prediction."""
    colours = class_colours(model.labels, model.config.legend)
    figure = Figure(figsize=(2.7 * len(rows) + 2.4, 8.6), layout="compressed")
    panels = figure.subplots(3, len(rows), squeeze=False)
    areas = np.zeros(IGNORE + 1)
    for column, row, note in zip(panels.T, rows, notes):
        photo = as_image(split.images[row], model.preprocessing)
        masks = [true_mask(split, row), segment(runner, photo)[0]]
        photo.thumbnail((SIDE, SIDE))
        small = [_shrunk(mask, photo.size) for mask in masks]
        areas += np.bincount(np.ravel(small), minlength=len(areas))
        for axes, picture in zip(column, [photo, *(overlay(photo, mask, colours) for mask in small)]):
            axes.imshow(picture.convert("RGB"))
            axes.set(xticks=[], yticks=[])
        file = caption(Path(split.images[row]).name) if split.on_disk else f"image {row}"
        column[0].set_title(f"{file}\n{note}", size=10)
    for axes, heading in zip(panels[:, 0], ["photo", "truth", "prediction"]):
        axes.set_ylabel(heading)
    _add_legend(figure, model.labels, colours, areas)
    return figure


def _shrunk(mask: torch.Tensor, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(Image.fromarray(mask.numpy()).resize(size, Image.Resampling.NEAREST))


def _add_legend(
    figure: Figure, labels: Sequence[str], colours: Sequence[Colour | None], areas: np.ndarray
) -> None:
    """Of very many classes, those that cover most of the figure."""
    present = np.flatnonzero(areas[: len(labels)]).tolist()
    shown = sorted(sorted(present, key=lambda index: -areas[index])[:MOST_IN_LEGEND])
    entries = [(caption(labels[index]), colours[index]) for index in shown]
    if areas[IGNORE]:
        entries.append(("not scored", IGNORED_COLOUR))
    patches = [
        Patch(facecolor="#{:02x}{:02x}{:02x}".format(*colour) if colour else "none", edgecolor="grey")
        for _, colour in entries
    ]
    title = f"the largest {len(shown)} of {len(present)}" if len(shown) < len(present) else None
    names = [name for name, _ in entries]
    figure.legend(patches, names, loc="outside right center", title=title, frameon=False)
