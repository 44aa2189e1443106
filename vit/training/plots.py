"""The three pictures in a run folder."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from torch import Tensor

from vit.data.dataset import Split
from vit.data.decoding import as_image
from vit.files import replacing
from vit.training.loop import Epoch

MOST_CLASSES = 30  # in a confusion matrix


def plot_run(
    out: Path,
    history: list[Epoch],
    classes: list[str],
    name: str,
    split: Split,
    logits: Tensor,
    labels: Tensor,
) -> None:
    logits, labels = logits.cpu(), labels.cpu()
    # Class names are text, even with a $ in them. A letter that the font lacks is not worth a warning.
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings(action="ignore"):
        figures = {
            "curves.png": curves(history),
            "confusion.png": confusion(labels, logits.argmax(dim=1), classes, f"{name} images"),
            "mistakes.png": worst_mistakes(split, logits, labels, classes, f"{name} images"),
        }
        for filename, figure in figures.items():
            with replacing(out / filename) as draft:
                figure.savefig(draft, format="png", dpi=110)


def curves(history: Sequence[Epoch]) -> Figure:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    loss, accuracy = figure.subplots(1, 2)
    epochs = range(1, len(history) + 1)
    loss.plot(
        epochs, [epoch.train_loss for epoch in history], ".-", label="train (augmented, smoothed labels)"
    )
    loss.plot(epochs, [epoch.validation_loss for epoch in history], ".-", label="validation")
    loss.legend()
    accuracy.plot(epochs, [epoch.validation_accuracy for epoch in history], ".-", color="C1")
    accuracy.yaxis.set_major_formatter(PercentFormatter(1))
    for axes, title in [(loss, "loss"), (accuracy, "validation accuracy")]:
        axes.set(title=title, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def confusion(labels: Tensor, predicted: Tensor, classes: Sequence[str], title: str) -> Figure:
    """Counts, shaded by their share of the row. Of very many classes, those in the most mistakes."""
    wrong = labels != predicted
    mistakes = torch.cat([labels[wrong], predicted[wrong]]).bincount(minlength=len(classes))
    shown = mistakes.topk(min(MOST_CLASSES, len(classes))).indices.sort().values
    is_truth, is_predicted = (labels[:, None] == shown).float(), (predicted[:, None] == shown).float()
    counts = (is_truth.T @ is_predicted).long()
    shares = counts / is_truth.sum(dim=0).clamp(min=1)[:, None]

    side = 3.2 + 0.33 * len(shown)
    figure = Figure(figsize=(side, side), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in counts.nonzero().tolist():
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(
            column, row, str(counts[row, column].item()), ha="center", va="center", color=colour, size=8
        )
    names = [_short(classes[index]) for index in shown]
    axes.set_xticks(range(len(names)), names, rotation=90 if max(map(len, names)) > 3 else 0)
    axes.set_yticks(range(len(names)), names)
    if len(shown) < len(classes):
        title += f": the {len(shown)} most confused of {len(classes)} classes"
    axes.set(title=title, xlabel="predicted", ylabel="true")
    return figure


def worst_mistakes(
    split: Split, logits: Tensor, labels: Tensor, classes: Sequence[str], title: str
) -> Figure:
    """The wrong answers that the model was surest of. Wrong labels tend to turn up here."""
    confidence, predicted = logits.softmax(dim=1).max(dim=1)
    wrong = (predicted != labels).nonzero().flatten()
    worst = wrong[confidence[wrong].argsort(descending=True)[:18]].tolist()

    rows = max(1, (len(worst) + 5) // 6)
    figure = Figure(figsize=(11, 0.4 + 2.2 * rows), layout="constrained")
    figure.suptitle(
        f"{len(wrong)} mistakes in {len(labels)} {title}" + ": the most confident" * (len(wrong) > 18)
    )
    for place, index in enumerate(worst, 1):
        image = as_image(split.images[index]).convert("RGB")
        image.thumbnail((200, 200))
        axes = figure.add_subplot(rows, 6, place, xticks=[], yticks=[])
        axes.imshow(image)
        truth, said = _short(classes[int(labels[index])]), _short(classes[int(predicted[index])])
        axes.set_title(f"true: {truth}\nsaid: {said} ({confidence[index]:.0%})", size=9)
        if split.on_disk:
            axes.set_xlabel(_short(Path(split.images[index]).name), size=8)
    return figure


def _short(name: str) -> str:
    name = "".join(letter if letter.isprintable() else "?" for letter in name)
    return name if len(name) <= 22 else f"{name[:10]}…{name[-11:]}"
