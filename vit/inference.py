"""Classify image files, a batch at a time."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor

from vit.data.decoding import decode_batches
from vit.model import Classifier


class Prediction(NamedTuple):
    label: str
    probability: float


class Result(NamedTuple):
    path: str
    predictions: list[Prediction]  # the likeliest first; empty if the file could not be read
    error: str | None = None


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def predict(
    model: Classifier, paths: Iterable[str | os.PathLike[str]] | str | os.PathLike[str],
    top_k: int = 5, batch_size: int | None = None,
) -> Iterator[Result]:  # fmt: skip
    """One result for each file, in order. A bad file gets an `error` and does not stop the rest.

    The model is put in eval mode and runs on the device where it is. Memory holds two batches:
    the next is decoded while the model works on this one.
    """
    if not model.labels:
        raise ValueError("this model has no classification head: it gives features, not labels")
    if top_k < 1 or (batch_size is not None and batch_size < 1):
        raise ValueError("top_k and batch_size must be 1 or more")
    model.eval()
    batch_size = batch_size or (8 if next(model.parameters()).is_cpu else 64)
    remaining = (os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths))

    batches = iter(lambda: list(islice(remaining, batch_size)), [])
    for batch in decode_batches(batches, model.preprocessing):
        rankings = iter(_rank(model, [x for _, x in batch if isinstance(x, Tensor)], top_k))
        for path, x in batch:
            yield Result(path, next(rankings)) if isinstance(x, Tensor) else Result(path, [], str(x))


@torch.inference_mode()
def _rank(model: Classifier, pixels: list[Tensor], top_k: int) -> list[list[Prediction]]:
    if not pixels:
        return []
    weight = next(model.parameters())
    images = model.preprocessing.normalize(torch.stack(pixels).to(weight.device).float())
    probabilities = model(images.to(weight.dtype)).float().softmax(dim=-1)
    if not probabilities.isfinite().all():
        raise ValueError(
            "the model's output is not finite: its weights are damaged, or overflow in this dtype"
        )
    best, classes = probabilities.topk(min(top_k, len(model.labels)))
    return [
        [Prediction(model.labels[index], probability) for index, probability in zip(*row)]
        for row in zip(classes.tolist(), best.tolist())
    ]
