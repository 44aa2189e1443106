"""Classify image files, a batch at a time."""

import os
from collections.abc import Iterable, Iterator, Sized
from itertools import islice, repeat
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from vit.data.decoding import decode_batches
from vit.data.tables.options import TableOptions
from vit.model import Classifier
from vit.speed.acceleration import WORTH_COMPILING, accelerate
from vit.speed.precision import autocast, finite, precision_for, redoing_overflow, with_weights_for
from vit.tasks.fuse import Fused
from vit.tasks.fuse.encoder import encode

PathLike = str | os.PathLike[str]


class Prediction(NamedTuple):
    label: str
    probability: float


class Result(NamedTuple):
    path: str
    predictions: list[Prediction]  # the likeliest first; empty if the file could not be read
    error: str | None = None


def predict(
    model: Classifier, paths: Iterable[PathLike] | PathLike, top_k: int = 5, batch_size: int | None = None,
    *, images: PathLike | None = None, image_column: str | None = None, precision: str = "auto",
) -> Iterator[Result]:  # fmt: skip
    """One result for each file, in order. A bad file gets an `error` and does not stop the rest.

    For a model that was trained with a table, `paths` are tables, and there is a result for each row.
    The model is put in eval mode and runs on the device where it is, by default in half precision on a GPU.
    Memory holds two batches: the next is decoded while the model works on this one.
    """
    if not model.labels:
        raise ValueError("this model has no classification head: it gives features, not labels")
    if top_k < 1 or (batch_size is not None and batch_size < 1):
        raise ValueError("top_k and batch_size must be 1 or more")
    dtype = precision_for(model, precision)
    paths = [paths] if isinstance(paths, str | os.PathLike) else paths
    rows: Iterator[Tensor | None] = repeat(None)
    if isinstance(model, Fused):
        paths, encoded = _read_tables(model, paths, TableOptions(images, image_column))
        rows = iter(encoded)
    elif images or image_column:
        raise ValueError("this model was trained on images alone: give it the images, not a table")

    model.eval()
    on_cpu = next(model.parameters()).is_cpu
    batch_size = batch_size or (8 if on_cpu else 64)
    is_long = isinstance(paths, Sized) and len(paths) >= WORTH_COMPILING
    return _results(_Runner(model, dtype, compiled=is_long), paths, rows, top_k, batch_size)


def _results(
    runner: "_Runner", paths: Iterable[PathLike], rows: Iterator[Tensor | None], top_k: int, batch_size: int
) -> Iterator[Result]:
    """A generator of its own, so that `predict` checks its arguments when it is called."""
    preprocessing = runner.model.preprocessing
    remaining = (os.fspath(path) for path in paths)
    for batch in decode_batches(iter(lambda: list(islice(remaining, batch_size)), []), preprocessing):
        readable = [(x, row) for (_, x), row in zip(batch, rows) if isinstance(x, Tensor)]
        rankings = iter(_rank(runner, readable, top_k))
        for path, x in batch:
            yield Result(path, next(rankings)) if isinstance(x, Tensor) else Result(path, [], str(x))


def _read_tables(
    model: Fused, paths: Iterable[PathLike], options: TableOptions
) -> tuple[list[str], list[Tensor]]:
    from vit.data.tables import image_table, sheets  # pandas is slow to import

    files, rows = [], []
    for path in map(Path, paths):
        if path.suffix.lower() not in sheets.SUFFIXES:
            names = ", ".join(field.name for field in model.config.fields)
            raise ValueError(
                f"{path} is not a table. This model needs one, with a column of images and {names}"
            )
        found, cells = image_table.read_new_rows(path, options, model.config.fields)
        files += found
        rows += list(encode(model.config.fields, cells))
    return files, rows


class _Runner:
    """From pixels to logits in one precision, or in fp32 for a batch that overflows."""

    def __init__(self, model: Classifier, dtype: torch.dtype, compiled: bool) -> None:
        self.model, self.dtype = with_weights_for(model, dtype), dtype
        self.forward = accelerate(self.model) if compiled else self.model

    def __call__(self, pixels: Tensor, *rows: Tensor) -> Tensor:
        images = self.model.preprocessing.normalize(pixels.float())

        def logits_in(dtype: torch.dtype) -> Tensor:
            model = with_weights_for(self.model, dtype)
            forward = self.forward if dtype == self.dtype else model
            with autocast(model, dtype):
                return finite(forward(images.to(next(model.parameters()).dtype), *rows).float())

        return redoing_overflow(logits_in, self.dtype)


@torch.inference_mode()
def _rank(runner: _Runner, batch: list[tuple[Tensor, Tensor | None]], top_k: int) -> list[list[Prediction]]:
    if not batch:
        return []
    labels, device = runner.model.labels, next(runner.model.parameters()).device
    pixels, *rows = (torch.stack(part).to(device) for part in zip(*batch) if part[0] is not None)
    best, classes = runner(pixels, *rows).softmax(dim=-1).topk(min(top_k, len(labels)))
    return [
        [Prediction(labels[index], probability) for index, probability in zip(*row)]
        for row in zip(classes.tolist(), best.tolist())
    ]
