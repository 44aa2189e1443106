"""`vit.predict`: a model's answer for each image. The model's task says what an answer is."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from torch import nn

from vit.checkpoints import load
from vit.data.inputs import Inputs, Sources, find_inputs, is_table
from vit.data.tables.options import TableOptions
from vit.data.tables.results import checked_out, write_results
from vit.devices import choose_device
from vit.files import PathLike
from vit.model import Classifier
from vit.registry import task_of
from vit.speed.acceleration import precision_asked_for, unwrapped
from vit.variants import merge_tokens


def predict(
    model: Classifier | PathLike,
    paths: Sources,
    top_k: int = 5,
    batch_size: int | None = None,
    *,
    out: PathLike | None = None,
    images: PathLike | None = None,
    image_column: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    merge: int = 0,
) -> Any:
    """An iterator with one result for each image, in order. A bad file gets an `error` and does not stop the rest.

    `paths` are files, folders and PIL images, or else tables, which get a result for each row.
    With `out`, a .csv or an .xlsx, all the work is done at once, the results go there, and what comes back is
    {"out", "rows", "errors"}.

    `model` is a model, its folder, or its name on the hub. It is put in eval mode and runs on `device`, which for
    a loaded model is by default where it is. On a GPU the default is half precision.
    With `merge`, the answers come from `vit.merge_tokens(model, merge)`.
    Memory holds two batches: the next is decoded while the model works on this one.
    """
    if not isinstance(model, nn.Module | str | os.PathLike):
        raise TypeError(f"the model comes first, loaded or by name, and not a {type(model).__name__}")
    if isinstance(model, nn.Module) and not hasattr(model, "labels"):
        raise TypeError(
            f"a {type(model).__name__} is not one of vit's models: give its name on the hub, "
            "or the folder in which timm or transformers has saved it"
        )
    inputs = find_inputs(paths, TableOptions(images, image_column), warnings.warn)
    path = None if out is None else check_out(out, inputs)
    if not isinstance(model, nn.Module):
        model = load(model).to(choose_device(device))
    elif device != "auto":
        model = model.to(choose_device(device))

    results = results_for(model, inputs, top_k, batch_size, precision, merge)
    return results if path is None else save_results(path, inputs, results, warnings.warn)


def results_for(
    model: Classifier, inputs: Inputs, top_k: int, batch_size: int | None, precision: str, merge: int
) -> Iterator[Any]:
    """Wrong arguments are refused at once. The work is done as the results are taken."""
    if top_k < 1 or (batch_size is not None and batch_size < 1):
        raise ValueError("top_k and batch_size must be 1 or more")
    precision = precision_asked_for(model, precision)
    if merge:
        model = merge_tokens(unwrapped(model), merge)
    return task_of(model).predict(model, inputs, top_k, batch_size, precision)


def check_out(out: PathLike, inputs: Inputs) -> Path:
    """A table among images is no table but a bad file, and is an input all the same."""
    named = inputs.images if isinstance(inputs.images, list) else []
    files = [name for name in named if isinstance(name, str) and is_table(name)]
    headings = [heading for listing in inputs.tables for heading in listing.table.columns]
    return checked_out(out, [*files, *(listing.path for listing in inputs.tables)], headings)


def save_results(
    path: Path, inputs: Inputs, results: Iterable[Any], note: Callable[[str], None]
) -> dict[str, Any]:
    if not inputs.tables:
        return write_results(path, results, None, note)
    from vit.data.tables.kept import kept_columns  # pandas is slow to import.

    kept = kept_columns(inputs.tables, for_workbook=path.suffix.lower() == ".xlsx")
    return write_results(path, results, kept, note)
