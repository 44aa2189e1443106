"""A model's answers against the truth."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vit.data.examples import Batch
from vit.tasks.regress.metrics import errors
from vit.tasks.targets import known_pairs
from vit.text import caption

MOST_OUTPUTS = 12
ACROSS = 3


def answers_and_truth(measured: Batch, names: Sequence[str], title: str) -> Figure:
    """A panel for each output, and in it a dot for each image."""
    pairs = [(name, pair) for name, pair in zip(names, known_pairs(measured)) if len(pair[0])]
    shown = pairs[:MOST_OUTPUTS]
    if len(shown) < len(pairs):
        title += f": the first {len(shown)} of {len(pairs)} outputs"

    columns = min(ACROSS, len(shown))
    rows = math.ceil(len(shown) / ACROSS)
    figure = Figure(figsize=(4.8 * columns, 0.7 + 4.8 * rows), layout="constrained")
    figure.suptitle(title)
    for place, (name, pair) in enumerate(shown, 1):
        _draw_output(figure.add_subplot(rows, columns, place), caption(name), *pair)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def _draw_output(axes: Axes, name: str, truth: np.ndarray, answers: np.ndarray) -> None:
    ends = [min(truth.min(), answers.min()), max(truth.max(), answers.max())]
    axes.plot(ends, ends, color="black", linewidth=1, label="no error")
    axes.axhline(truth.mean(), color="grey", linestyle=":", label="always the mean")
    is_crowded = len(truth) > 500
    axes.scatter(truth, answers, s=6 if is_crowded else 20, alpha=0.3 if is_crowded else 0.7, linewidths=0)

    scores = errors(truth, answers)
    title = f"MAE {scores['mae']:.3g} (always the mean: {scores['baseline_mae']:.3g})"
    if scores["r2"] is not None:
        title += f", R² {scores['r2']:.2f}"
    axes.set_title(title, size=10, pad=16)  # A power of ten may stand above the axis.
    axes.set(xlabel=f"{name} in the table", ylabel=f"predicted {name}")
