"""The numbers that a model gives for an image."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from torch import Tensor

from vit.data.decoding import Item
from vit.model import Classifier
from vit.tasks.classify.predict import answer_each
from vit.text import fp32_digits


class Result(NamedTuple):
    path: str
    values: dict[str, float]  # by the output's name; empty if the file could not be read
    error: str | None = None

    def record(self) -> dict[str, Any]:
        return {"path": self.path, "values": self.values}

    def lines(self) -> list[str]:
        return [self.path, *(f"  {name}: {value:,.7g}" for name, value in self.values.items())]

    def columns(self) -> dict[str, Any]:
        return {f"predicted_{name}": fp32_digits(value) for name, value in self.values.items()}


def measure_images(
    model: Classifier, images: Iterable[Item], batch_size: int | None, precision: str
) -> Iterator[Result]:
    def by_name(outputs: Tensor) -> list[dict[str, float]]:
        return [dict(zip(model.labels, row)) for row in outputs.tolist()]

    answers = answer_each(model, images, by_name, batch_size, precision)
    return (Result(name, values or {}, error) for name, values, error in answers)
