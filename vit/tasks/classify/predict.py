"""The likeliest labels of image files, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from itertools import batched
from typing import Any, NamedTuple

import torch
from torch import Tensor

from vit.data.decoding import Item, decode_batches
from vit.data.examples import Batch
from vit.model import Classifier
from vit.speed.acceleration import WORTH_COMPILING
from vit.tasks.classify.objective import compute_logits
from vit.training.runner import Runner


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


def classify_files(
    model: Classifier,
    images: Iterable[Item],
    top_k: int,
    batch_size: int | None,
    precision: str,
    columns: Batch | None = None,
) -> Iterator[Result]:
    """`columns` are the model's further arguments, with a row for each image."""

    def rank(logits: Tensor) -> list[list[Prediction]]:
        probabilities, classes = logits.softmax(dim=-1).topk(min(top_k, len(model.labels)))
        return [
            [Prediction(model.labels[index], probability) for index, probability in zip(*row)]
            for row in zip(classes.tolist(), probabilities.tolist())
        ]

    answers = answer_each(model, images, rank, batch_size, precision, columns)
    return (Result(name, ranking or [], error) for name, ranking, error in answers)


def answer_each[Answer](
    model: Classifier,
    images: Iterable[Item],
    interpret: Callable[[Tensor], Sequence[Answer]],
    batch_size: int | None,
    precision: str,
    columns: Batch | None = None,
) -> Iterator[tuple[str, Answer | None, str | None]]:
    """For each image: its name, and either its answer or why it could not be read.

    `interpret` turns the logits of a batch into an answer for each of its images.
    """
    is_long = isinstance(images, Sized) and len(images) >= WORTH_COMPILING
    runner = Runner(model, precision, compiled=is_long)
    if batch_size is None:
        batch_size = 8 if next(model.parameters()).is_cpu else 64

    # The generator is a function of its own, so that a wrong precision is refused before it is iterated.
    def answers() -> Iterator[tuple[str, Answer | None, str | None]]:
        first_row = 0
        for decoded in decode_batches(batched(images, batch_size), model.preprocessing):
            readable = {row: x for row, (_, x) in enumerate(decoded, first_row) if isinstance(x, Tensor)}
            found: dict[int, Answer] = {}
            if readable:
                batch = {"pixels": torch.stack(list(readable.values()))}
                batch |= {name: column[list(readable)] for name, column in (columns or {}).items()}
                found = dict(zip(readable, interpret(_logits(model, runner, batch))))
            for row, (image, x) in enumerate(decoded, first_row):
                yield (str(image), found[row], None) if row in found else (str(image), None, str(x))
            first_row += len(decoded)

    return answers()


@torch.inference_mode()
def _logits(model: Classifier, runner: Runner, batch: Batch) -> Tensor:
    device = next(model.parameters()).device
    batch = {name: column.to(device) for name, column in batch.items()}
    measured = runner.run(lambda forward: {"logits": compute_logits(forward, batch, model.preprocessing)})
    return measured["logits"]
