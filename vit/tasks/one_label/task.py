"""How a model is scored whose examples each have one class."""

from collections import Counter
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from vit.data.dataset import Split
from vit.data.examples import Batch
from vit.model import Classifier
from vit.training.whole_images import WholeImageTask

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class OneLabelTask(WholeImageTask):
    """Its `measure` gives the columns "logits" and "label"."""

    def metrics(self, model: Classifier, measured: Batch) -> dict[str, Any]:
        from vit.tasks.one_label.metrics import score  # scikit-learn is slow to import.

        # ImageNet has two classes called "crane", and each needs a key of its own.
        counts = Counter(model.labels)
        names = [
            name if counts[name] == 1 else f"{name} ({index})" for index, name in enumerate(model.labels)
        ]
        return score(measured["logits"], measured["label"], names, self.medium.plural)

    def scored_columns(self, model: Classifier, measured: Batch) -> dict[str, list[Any]]:
        probability, predicted = measured["logits"].double().softmax(dim=1).max(dim=1)
        return {
            "label": [model.labels[index] for index in measured["label"].tolist()],
            "predicted": [model.labels[index] for index in predicted.tolist()],
            "probability": probability.round(decimals=6).tolist(),
            "correct": (predicted == measured["label"]).tolist(),
        }

    def figures(self, model: Classifier, name: str, split: Split, measured: Batch) -> "dict[str, Figure]":
        from vit.tasks.one_label import plots  # matplotlib is slow to import.

        logits = measured["logits"].cpu()
        labels = measured["label"].cpu()
        title = f"{name} {self.medium.plural}"
        return {
            "confusion.png": plots.confusion(labels, logits.argmax(dim=1), model.labels, title),
            "mistakes.png": plots.worst_mistakes(
                split,
                logits,
                labels,
                model.labels,
                title,
                model.preprocessing,
                partial(self.picture_of, model),
            ),
        }

    def picture_of(self, model: Classifier, example: str | np.ndarray) -> str | np.ndarray | Image.Image:
        """What stands for one of `Split.images` among the mistakes."""
        return example
