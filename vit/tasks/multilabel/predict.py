"""The labels that apply to an image."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from torch import Tensor

from vit.data.decoding import Item
from vit.model import Classifier
from vit.tasks.classify import predict as classify
from vit.tasks.classify.predict import answer_each
from vit.tasks.one_label.ranking import Prediction


class Result(NamedTuple):
    path: str
    # Of every label, in the model's order. It is empty if the file could not be read.
    probabilities: dict[str, float]
    top_k: int
    error: str | None = None

    @property
    def labels(self) -> list[str]:
        """Those that apply."""
        return [label for label, probability in self.probabilities.items() if probability > 0.5]

    @property
    def predictions(self) -> list[Prediction]:
        """The `top_k` likeliest labels, or more, so that none that applies is missing."""
        ranked = sorted(self.probabilities.items(), key=lambda pair: pair[1], reverse=True)
        return [Prediction(*pair) for pair in ranked[: max(self.top_k, len(self.labels))]]

    def record(self) -> dict[str, Any]:
        return classify.Result(self.path, self.predictions).record() | {"labels": self.labels}

    def lines(self) -> list[str]:
        _, *ranking = classify.Result(self.path, self.predictions).lines()
        return [f"{self.path}: {'; '.join(self.labels) or 'no label'}", *ranking]

    def columns(self) -> dict[str, Any]:
        each = {f"probability_{label}": round(chance, 6) for label, chance in self.probabilities.items()}
        return {"predicted": ";".join(self.labels), **each}


def label_images(
    model: Classifier, images: Iterable[Item], top_k: int, batch_size: int | None, precision: str
) -> Iterator[Result]:
    def probabilities(logits: Tensor) -> list[dict[str, float]]:
        return [dict(zip(model.labels, row)) for row in logits.sigmoid().tolist()]

    answers = answer_each(model, images, probabilities, batch_size, precision)
    return (Result(name, found or {}, top_k, error) for name, found, error in answers)
