"""The likeliest labels of image files, a batch at a time."""

import os
from collections.abc import Iterable, Iterator, Sized
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor

from vit.data.decoding import decode_batches
from vit.data.examples import Batch
from vit.files import PathLike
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


def classify_files(
    model: Classifier,
    paths: Iterable[PathLike],
    top_k: int,
    batch_size: int | None,
    precision: str,
    columns: Batch | None = None,
) -> Iterator[Result]:
    """`columns` are the model's further arguments, with a row for each path."""
    is_long = isinstance(paths, Sized) and len(paths) >= WORTH_COMPILING
    runner = Runner(model, precision, compiled=is_long)
    if batch_size is None:
        batch_size = 8 if next(model.parameters()).is_cpu else 64

    # The generator is a function of its own, so that a wrong precision is refused before it is iterated.
    def results() -> Iterator[Result]:
        first_row = 0
        for decoded in decode_batches(_in_batches(paths, batch_size), model.preprocessing):
            readable = {row: x for row, (_, x) in enumerate(decoded, first_row) if isinstance(x, Tensor)}
            rankings = {}
            if readable:
                batch = {"pixels": torch.stack(list(readable.values()))}
                batch |= {name: column[list(readable)] for name, column in (columns or {}).items()}
                rankings = dict(zip(readable, _rank(model, runner, batch, top_k)))
            for row, (path, x) in enumerate(decoded, first_row):
                yield Result(path, rankings[row]) if row in rankings else Result(path, [], str(x))
            first_row += len(decoded)

    return results()


def _in_batches(paths: Iterable[PathLike], size: int) -> Iterator[list[str]]:
    remaining = (os.fspath(path) for path in paths)
    while batch := list(islice(remaining, size)):
        yield batch


@torch.inference_mode()
def _rank(model: Classifier, runner: Runner, batch: Batch, top_k: int) -> list[list[Prediction]]:
    device = next(model.parameters()).device
    batch = {name: column.to(device) for name, column in batch.items()}
    measured = runner.run(lambda forward: {"logits": compute_logits(forward, batch, model.preprocessing)})
    probabilities, classes = measured["logits"].softmax(dim=-1).topk(min(top_k, len(model.labels)))
    return [
        [Prediction(model.labels[index], probability) for index, probability in zip(*row)]
        for row in zip(classes.tolist(), probabilities.tolist())
    ]
