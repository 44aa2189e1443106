"""How each label's precision falls as more of its images are found."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from sklearn.metrics import precision_recall_curve

from vit.data.examples import Batch
from vit.tasks.multilabel.metrics import score
from vit.tasks.targets import known_pairs
from vit.text import caption

MOST_LABELS = 20
ACROSS = 4


def precision_and_recall(measured: Batch, labels: Sequence[str], title: str) -> Figure:
    """A panel for each label that occurs, the weakest first."""
    pairs = dict(zip(labels, known_pairs(measured)))
    scores = score(measured, labels)["classes"]
    occurring = sorted(
        (name for name in scores if scores[name]["images"]), key=lambda name: scores[name]["ap"]
    )
    shown = occurring[:MOST_LABELS]
    if len(shown) < len(occurring):
        title += f": the {len(shown)} weakest of {len(occurring)} labels"

    columns = max(1, min(ACROSS, len(shown)))
    rows = max(1, math.ceil(len(shown) / ACROSS))
    figure = Figure(figsize=(max(6, 3 * columns), 0.9 + 2.8 * rows), layout="constrained")
    figure.suptitle(title if shown else f"{title}: none has a label")
    for place, name in enumerate(shown, 1):
        _draw_label(figure.add_subplot(rows, columns, place), name, *pairs[name], scores[name])
    if shown:
        figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def _draw_label(
    axes: Axes, name: str, truth: np.ndarray, logits: np.ndarray, scores: dict[str, float]
) -> None:
    precision, recall, _ = precision_recall_curve(truth, logits)
    axes.plot(recall, precision, drawstyle="steps-post", label="any threshold")
    axes.plot(scores["recall"], scores["precision"], "o", color="C1", clip_on=False, label="threshold 50%")
    axes.axhline(truth.mean(), color="grey", linestyle=":", label="guessing")
    never = "" if scores["predicted"] else ", never predicted"
    axes.set_title(
        f"{caption(name)}: AP {scores['ap']:.2f}\nin {scores['images']:,} of {len(truth):,}{never}", size=10
    )
    axes.set(xlim=(0, 1.03), ylim=(0, 1.03), xlabel="recall", ylabel="precision")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
