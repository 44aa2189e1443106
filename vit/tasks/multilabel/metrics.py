"""From logits to scores. A label is predicted if its logit is above 0, which is a probability above 50%."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score

from vit.data.examples import Batch
from vit.tasks.targets import known_pairs, mean_score


def score(measured: Batch, labels: Sequence[str]) -> dict[str, Any]:
    """mAP averages over the labels that occur. Precision, recall and F1 do over those that occur or are predicted.

    Micro F1 counts all answers together, so common labels weigh more.
    """
    pairs = known_pairs(measured)
    each = {}
    for label, (truth, logits) in zip(labels, pairs):
        if truth.any() or (logits > 0).any():
            each[label] = {"ap": _average_precision(truth, logits), **_answer_scores(truth, logits)}
    all_truths, all_logits = map(np.concatenate, zip(*pairs))
    is_wrong = ((measured["outputs"] > 0) != measured["targets"]) & (measured["known"] == 1)
    return {
        "images": len(is_wrong),
        "map": mean_score(each, "ap"),
        **{name: mean_score(each, name) for name in ("precision", "recall", "f1")},
        "micro_f1": _answer_scores(all_truths, all_logits)["f1"] if each else None,
        "exact_match": 1 - int(is_wrong.any(dim=1).sum()) / len(is_wrong),
        "classes": each,
    }


def mean_average_precision(measured: Batch) -> float | None:
    found = [_average_precision(truth, logits) for truth, logits in known_pairs(measured)]
    defined = [precision for precision in found if precision is not None]
    return float(np.mean(defined)) if defined else None


def _average_precision(truth: np.ndarray, logits: np.ndarray) -> float | None:
    return float(average_precision_score(truth, logits)) if truth.any() else None


def _answer_scores(truth: np.ndarray, logits: np.ndarray) -> dict[str, float]:
    """A score with nothing to divide by is 0."""
    images = int(truth.sum())
    predicted = int((logits > 0).sum())
    found = int(truth[logits > 0].sum())
    return {
        "precision": found / max(1, predicted),
        "recall": found / max(1, images),
        "f1": 2 * found / max(1, images + predicted),
        "images": images,
        "predicted": predicted,
    }
