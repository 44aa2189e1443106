"""The picture of a run's history."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from vit.training.loop import Epoch, validation_scores


def curves(history: Sequence[Epoch], kept: int | None = None) -> Figure:
    """Both losses in one panel, and a panel for each other validation score. A line marks the epoch `kept`."""
    names = [name for name in validation_scores(history[0]) if name != "loss"]
    figure = Figure(figsize=(4.5 * (1 + len(names)), 3.4), layout="constrained")
    loss, *others = figure.subplots(1, 1 + len(names), squeeze=False)[0]
    epochs = range(1, len(history) + 1)

    loss.plot(epochs, [epoch["train_loss"] for epoch in history], ".-", label="train")
    if "validation_loss" in history[0]:
        loss.plot(epochs, [epoch["validation_loss"] for epoch in history], ".-", label="validation")
    loss.set_title("loss")
    for axes, name in zip(others, names):
        axes.plot(epochs, [validation_scores(epoch)[name] for epoch in history], ".-", color="C1")
        axes.set_title(f"validation {name}".replace("_", " "))
    for axes in (loss, *others):
        axes.set_xlabel("epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if kept is not None:
            axes.axvline(kept, color="0.5", linestyle=":", label="the epoch that is kept")
    loss.legend()
    return figure
