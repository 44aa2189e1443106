"""A cross-validation's results: scores over the folds, three pictures, and every prediction."""

import csv
import json
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import confusion_matrix, roc_curve
from torch import Tensor

from vit.data.dataset import Split
from vit.data.tables.writing import write_table
from vit.files import free_name, is_our_picture, json_in, save_figure, write_text
from vit.tasks.classify.metrics import score
from vit.tasks.classify.plots import MOST_CLASSES, draw_confusion
from vit.tasks.fuse.fusions import BASELINES
from vit.text import caption
from vit.training.folder import is_our_plan
from vit.training.plan import Plan

Report = list[dict[str, Any]]


def summarise(logits: Tensor, labels: Tensor, fold_of: np.ndarray, classes: list[str]) -> dict[str, Any]:
    """The mean and standard deviation over the folds; and recall and confusion over all rows together."""
    each = [score(logits[fold_of == fold], labels[fold_of == fold]) for fold in range(fold_of.max() + 1)]
    summary: dict[str, Any] = {}
    for name in ("balanced_accuracy", "auc"):
        values = [scores[name] for scores in each]
        summary[name] = {"mean": mean(values), "std": stdev(values), "folds": values}
    counts = confusion_matrix(labels, logits.argmax(dim=1))
    return summary | {
        "recall": dict(zip(classes, (counts.diagonal() / counts.sum(axis=1)).tolist())),
        "confusion": counts.tolist(),
    }


def write_report(
    out: Path,
    report: Report,
    plan: Plan,
    data: Split,
    fold_of: np.ndarray,
    logits: dict[str, Tensor],
    note: Callable[[str], None],
) -> None:
    predictions = pd.concat(_predictions(method, own, data, fold_of) for method, own in logits.items())
    write_text(free_name(out / "report.json", partial(_is_like, report), note), json.dumps(report, indent=2))
    plan.write(free_name(out / "settings.json", is_our_plan, note))
    write_table(free_name(out / "predictions.csv", partial(_has_header_of, predictions), note), predictions)


def _is_like(report: Report, path: Path) -> bool:
    rows = json_in(path)
    if not isinstance(rows, list) or not rows:
        return False
    return all(isinstance(row, dict) and row.keys() == report[0].keys() for row in rows)


def _has_header_of(table: pd.DataFrame, path: Path) -> bool:
    """It has not once a column is added, or a spreadsheet has saved it without our quotes."""
    header = table.head(0).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC).encode("utf-8-sig")
    with path.open("rb") as file:
        return file.read(len(header)) == header


def write_pictures(
    out: Path,
    report: Report,
    logits: dict[str, Tensor],
    labels: Tensor,
    classes: list[str],
    note: Callable[[str], None],
) -> None:
    title = f"held-out folds, protocol: {report[0]['protocol']}"
    figures = {
        "scores.png": plot_scores(report, title),
        "confusion.png": plot_confusion(logits, labels, classes, title),
        "roc.png": plot_roc(logits, labels, classes, title),
    }
    for file, figure in figures.items():
        save_figure(free_name(out / file, is_our_picture, note), figure)


def _predictions(method: str, logits: Tensor, data: Split, fold_of: np.ndarray) -> pd.DataFrame:
    classes = data.classes()
    columns = {
        "method": method,
        "image": data.images,
        "group": data.groups,
        "fold": fold_of,
        "label": data.labels,
        "predicted": [classes[index] for index in logits.argmax(dim=1).tolist()],
    }
    probabilities = logits.double().softmax(dim=1).numpy().round(6)
    for index, name in enumerate(classes):
        columns[f"p({name})"] = probabilities[:, index]
    return pd.DataFrame(columns)


def plot_scores(report: Report, title: str) -> Figure:
    classes = list(report[0]["recall"])[:MOST_CLASSES]
    figure = Figure(figsize=(8 + 0.5 * len(classes), 3.6), layout="constrained")
    figure.suptitle(title)
    *panels, recall = figure.subplots(1, 3, sharey=True, width_ratios=[3, 3, 1 + 0.5 * len(classes)])
    colours = ["0.7" if row["method"] in BASELINES else "C0" for row in report]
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


def plot_roc(logits: dict[str, Tensor], labels: Tensor, classes: list[str], title: str) -> Figure:
    figure, panels = _square_panels(
        min(len(classes), MOST_CLASSES), 3.2, f"each class against the rest; {title}"
    )
    for index, axes in enumerate(panels):
        for method, own in logits.items():
            false, true, _ = roc_curve(labels == index, own.softmax(dim=1)[:, index])
            axes.plot(false, true, "--" if method in BASELINES else "-", linewidth=1.2, label=method)
        axes.set(title=caption(classes[index]), xlabel="false positive rate", ylabel="true positive rate")
    panels[0].legend(fontsize=8)
    return figure


def _square_panels(count: int, side: float, title: str) -> tuple[Figure, list[Axes]]:
    rows = math.ceil(count / 4)
    columns = math.ceil(count / rows)
    figure = Figure(figsize=(side * columns, side * rows + 0.3), layout="constrained")
    figure.suptitle(title)
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
