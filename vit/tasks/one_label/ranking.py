"""The likeliest labels, as `vit predict` gives them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor


class Prediction(NamedTuple):
    label: str
    probability: float


class Result(NamedTuple):
    path: str
    predictions: list[Prediction]  # the likeliest first; empty if the file could not be read
    error: str | None = None

    def record(self) -> dict[str, Any]:
        return {"path": self.path, "predictions": [prediction._asdict() for prediction in self.predictions]}

    def lines(self) -> list[str]:
        return [self.path, *(f"  {probability:6.1%}  {label}" for label, probability in self.predictions)]

    def columns(self) -> dict[str, Any]:
        cells: dict[str, Any] = {}
        for rank, (label, probability) in enumerate(self.predictions, start=1):
            suffix = f"_{rank}" if rank > 1 else ""
            cells[f"predicted{suffix}"] = label
            cells[f"probability{suffix}"] = round(probability, 6)
        return cells


def rank(labels: Sequence[str], top_k: int, logits: Tensor) -> list[list[Prediction]]:
    probabilities, classes = logits.softmax(dim=-1).topk(min(top_k, len(labels)))
    return [
        [Prediction(labels[index], probability) for index, probability in zip(*row)]
        for row in zip(classes.tolist(), probabilities.tolist())
    ]
