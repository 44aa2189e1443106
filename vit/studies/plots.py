"""A cross-validation's three pictures: the scores, the confusion matrices and the ROC curves."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve
from torch import Tensor

from vit.files import free_name, is_our_picture, save_figure
from vit.studies.report import Report
from vit.studies.study import Study
from vit.tasks.one_label.plots import MOST_CLASSES, draw_confusion
from vit.text import caption


def write_pictures(
    out: Path, report: Report, study: Study, logits: dict[str, Tensor], note: Callable[[str], None]
) -> None:
    title = f"held-out folds, protocol: {report[0]['protocol']}"
    figures = {
        "scores.png": plot_scores(report, study.methods.baselines, title),
        "confusion.png": plot_confusion(logits, study.labels, study.classes, title),
        "roc.png": plot_roc(logits, study.labels, study.classes, study.methods.baselines, title),
    }
    for file, figure in figures.items():
        save_figure(free_name(out / file, is_our_picture, note), figure)


def plot_scores(report: Report, baselines: Sequence[str], title: str) -> Figure:
    classes = list(report[0]["recall"])[:MOST_CLASSES]
    figure = Figure(figsize=(8 + 0.5 * len(classes), 1.85 + 0.25 * len(report)), layout="constrained")
    figure.suptitle(title)
    *panels, recall = figure.subplots(1, 3, sharey=True, width_ratios=[3, 3, 1 + 0.5 * len(classes)])
    colours = ["0.7" if row["method"] in baselines else "C0" for row in report]
    for axes, name in zip(panels, ["balanced_accuracy", "auc"]):
        axes.barh([row["method"] for row in report], [row[name]["mean"] for row in report], color=colours)
        for place, row in enumerate(report):
            axes.plot(row[name]["folds"], [place] * len(row[name]["folds"]), "k.", markersize=4)
        axes.set(title=f"{name.replace('_', ' ').replace('auc', 'macro AUC')}; a dot is a fold", xlim=(0, 1))
    shares = np.array([[row["recall"][name] for name in classes] for row in report])
    recall.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (y, x), share in np.ndenumerate(shares):
        recall.text(
            x, y, f"{share:.2f}", ha="center", va="center", size=8, color="white" if share > 0.5 else "black"
        )
    recall.set_xticks(range(len(classes)), list(map(caption, classes)), rotation=45)
    recall.set_title("recall")
    return figure


def plot_confusion(logits: dict[str, Tensor], labels: Tensor, classes: list[str], title: str) -> Figure:
    figure, panels = _square_panels(len(logits), 2.2 + 0.3 * min(len(classes), MOST_CLASSES), title)
    for axes, (method, own) in zip(panels, logits.items()):
        draw_confusion(axes, labels, own.argmax(dim=1), classes, method)
    return figure


def plot_roc(
    logits: dict[str, Tensor], labels: Tensor, classes: list[str], baselines: Sequence[str], title: str
) -> Figure:
    figure, panels = _square_panels(
        min(len(classes), MOST_CLASSES), 3.2, f"each class against the rest; {title}"
    )
    for index, axes in enumerate(panels):
        for method, own in logits.items():
            false, true, _ = roc_curve(labels == index, own.softmax(dim=1)[:, index])
            axes.plot(false, true, "--" if method in baselines else "-", linewidth=1.2, label=method)
        axes.set(title=caption(classes[index]), xlabel="false positive rate", ylabel="true positive rate")
    panels[0].legend(fontsize=8)
    return figure


def _square_panels(count: int, side: float, title: str) -> tuple[Figure, list[Axes]]:
    rows = math.ceil(count / 4)
    columns = math.ceil(count / rows)
    figure = Figure(figsize=(max(4.5, side * columns), side * rows + 0.3), layout="constrained")
    figure.suptitle(title)
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
