"""A classifier's pictures: the confusion matrix and the worst mistakes."""

from collections.abc import Callable, Sequence
from itertools import batched
from pathlib import Path
from typing import Any

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from vit.data.dataset import Split
from vit.explain.sheet import Tile, contact_sheet
from vit.preprocessing import Preprocessing
from vit.text import caption

MOST_CLASSES = 30  # in a confusion matrix
MOST_MISTAKES = 18
ACROSS = 6  # photos


def confusion(labels: Tensor, predicted: Tensor, classes: Sequence[str], title: str) -> Figure:
    side = 3.2 + 0.33 * min(MOST_CLASSES, len(classes))
    figure = Figure(figsize=(side, side), layout="constrained")
    draw_confusion(figure.subplots(), labels, predicted, classes, title)
    return figure


def draw_confusion(axes: Axes, labels: Tensor, predicted: Tensor, classes: Sequence[str], title: str) -> None:
    """Counts, shaded by their share of the row. Of very many classes, those in the most mistakes."""
    wrong = labels != predicted
    mistakes = torch.cat([labels[wrong], predicted[wrong]]).bincount(minlength=len(classes))
    shown = mistakes.topk(min(MOST_CLASSES, len(classes))).indices.sort().values
    is_truth = (labels[:, None] == shown).float()
    is_predicted = (predicted[:, None] == shown).float()
    counts = (is_truth.T @ is_predicted).long()
    shares = counts / is_truth.sum(dim=0).clamp(min=1)[:, None]

    axes.imshow(shares.numpy(), cmap="Blues", vmin=0, vmax=1)
    for row, column in counts.nonzero().tolist():
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(
            column, row, str(counts[row, column].item()), ha="center", va="center", color=colour, size=8
        )
    names = [caption(classes[index]) for index in shown]
    axes.set_xticks(range(len(names)), names, rotation=90 if max(map(len, names)) > 3 else 0)
    axes.set_yticks(range(len(names)), names)
    if len(shown) < len(classes):
        title += f": the {len(shown)} most confused of {len(classes)} classes"
    axes.set(title=title, xlabel="predicted", ylabel="labelled")


def worst_mistakes(
    split: Split,
    logits: Tensor,
    labels: Tensor,
    classes: Sequence[str],
    title: str,
    preprocessing: Preprocessing | None = None,
    picture_of: Callable[[Any], Any] = lambda image: image,
) -> Figure:
    """The wrong answers that the model was surest of. Wrong labels tend to turn up here."""
    confidence, predicted = logits.softmax(dim=1).max(dim=1)
    wrong = (predicted != labels).nonzero().flatten()
    worst = wrong[confidence[wrong].argsort(descending=True)[:MOST_MISTAKES]].tolist()

    tiles = []
    for index in worst:
        lines = [
            f"labelled: {classes[int(labels[index])]}",
            f"said: {classes[int(predicted[index])]} ({confidence[index]:.0%})",
        ]
        if split.on_disk:
            lines.append(Path(split.images[index]).name)
        tiles.append(Tile(picture_of(split.images[index]), "\n".join(lines)))

    title = f"{len(wrong)} mistakes in {len(labels)} {title}"
    if len(worst) < len(wrong):
        title += ": the most confident"
    return contact_sheet(list(batched(tiles, ACROSS)), title, preprocessing)
