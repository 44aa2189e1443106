"""`vit.predict`: a model's answer for each file. The model's task says what an answer is."""

from collections.abc import Iterator
from typing import Any

from vit.data.inputs import Sources, find_inputs
from vit.data.tables.options import TableOptions
from vit.files import PathLike
from vit.model import Classifier
from vit.registry import task_of


def predict(
    model: Classifier,
    paths: Sources,
    top_k: int = 5,
    batch_size: int | None = None,
    *,
    images: PathLike | None = None,
    image_column: str | None = None,
    precision: str = "auto",
) -> Iterator[Any]:
    """One result for each file, in order. A bad file gets an `error` and does not stop the rest.

    For a model that was trained with a table, `paths` are tables, and there is a result for each row.
    The model is put in eval mode and runs on the device where it is, by default in half precision on a GPU.
    Memory holds two batches: the next is decoded while the model works on this one.
    """
    if top_k < 1 or (batch_size is not None and batch_size < 1):
        raise ValueError("top_k and batch_size must be 1 or more")
    inputs = find_inputs(paths, TableOptions(images, image_column))
    return task_of(model).predict(model, inputs, top_k, batch_size, precision)
