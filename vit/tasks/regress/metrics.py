"""From a model's answers to its errors, in the user's units."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vit.data.examples import Batch
from vit.tasks.targets import known_pairs, mean_score


def score(measured: Batch, names: Sequence[str]) -> dict[str, Any]:
    """Several outputs have their scores under "outputs". They have a mean R², which has no unit."""
    each = {name: errors(*pair) for name, pair in zip(names, known_pairs(measured)) if len(pair[0])}
    if len(names) == 1:
        return each[names[0]]
    return {"images": len(measured["outputs"]), "r2": mean_score(each, "r2"), "outputs": each}


def errors(truth: np.ndarray, answers: np.ndarray) -> dict[str, Any]:
    """The baseline always answers the mean of these images. R² is the share of its squared error that is avoided."""
    error = answers - truth
    baseline = truth.mean() - truth
    return {
        "images": len(truth),
        "mae": float(np.abs(error).mean()),
        "baseline_mae": float(np.abs(baseline).mean()),
        "rmse": float(np.sqrt(np.square(error).mean())),
        "baseline_rmse": float(np.sqrt(np.square(baseline).mean())),
        "r2": float(1 - np.square(error).sum() / np.square(baseline).sum()) if np.ptp(truth) else None,
    }
