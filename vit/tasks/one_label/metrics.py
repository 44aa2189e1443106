"""From logits to scores. All are fractions; all but accuracy weigh every class equally."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score
from torch import Tensor

from vit.speed.precision import finite


def score(
    logits: Tensor, labels: Tensor, classes: Sequence[str] | None = None, plural: str = "images"
) -> dict[str, Any]:
    """Precision, recall and F1 average over the classes that occur or are predicted, as scikit-learn's do.

    Balanced accuracy and AUC (one class against the rest) average over those that occur.
    AUC is None when only one does.
    "classes" has the scores of each class that occurs or is predicted, under its name, or else its number.
    The examples are counted under the name `plural`.
    """
    truth = labels.cpu().numpy()
    probabilities = finite(logits).cpu().double().softmax(dim=1).numpy()
    predicted = probabilities.argmax(axis=1)
    precision, recall, f1, support = precision_recall_fscore_support(
        truth, predicted, average=None, zero_division=0
    )
    present = np.unique(truth)
    areas = [roc_auc_score(truth == index, probabilities[:, index]) for index in present if len(present) > 1]

    times_predicted = np.bincount(predicted, minlength=logits.shape[1])
    each = {}
    for place, index in enumerate(np.union1d(truth, predicted)):  # This is scikit-learn's order.
        each[classes[index] if classes else str(index)] = {
            "precision": float(precision[place]),
            "recall": float(recall[place]),
            "f1": float(f1[place]),
            plural: int(support[place]),
            "predicted": int(times_predicted[index]),
        }
    return {
        plural: len(truth),
        "accuracy": float((predicted == truth).mean()),
        "balanced_accuracy": float(recall[support > 0].mean()),
        "precision": float(precision.mean()),
        "recall": float(recall.mean()),
        "f1": float(f1.mean()),
        "auc": float(np.mean(areas)) if areas else None,
        "classes": each,
    }
