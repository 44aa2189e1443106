"""`vit.predict`: a model's answer for each image. The model's task says what an answer is."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from torch import nn

from vit.checkpoints import load
from vit.checkpoints.media import medium_of
from vit.data.finding import SUFFIXES as IMAGE_SUFFIXES
from vit.data.inputs import Inputs, Sources, find_inputs, is_table
from vit.data.result_folder import ResultFolder, names_a_folder
from vit.data.tables.options import TableOptions
from vit.data.tables.results import checked_out, write_results
from vit.devices import choose_device
from vit.files import PathLike, destination
from vit.model import Classifier
from vit.registry import task_name, task_of
from vit.speed.acceleration import precision_asked_for, unwrapped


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
    view: str = "auto",
    threshold: float | None = None,
) -> Any:
    """An iterator with one result for each image, in order. A bad file gets an `error` and does not stop the rest.

    `paths` are files, folders and PIL images, or else tables, which get a result for each row.
    With `out`, a .csv or an .xlsx, all the work is done at once, the results go there, and what comes back is
    {"out", "rows", "errors"}. For a model whose answers are pictures, such as masks or boxes, `out` may be a folder.

    `model` is a model, its folder, or its name on the hub. It is put in eval mode and runs on `device`, which for
    a loaded model is by default where it is. On a GPU the default is half precision.
    With `merge`, the answers come from `vit.merge_tokens(model, merge)`.
    `view` has a segmentation model see each photo "whole" or in "tiles", where it would choose for itself.
    `threshold` takes the place of the model's own: the least score of a box that a detector gives, or the least
    similarity at which an individual is named.
    Memory holds two batches: the next is decoded while the model works on this one.
    """
    if not isinstance(model, nn.Module | str | os.PathLike):
        raise TypeError(f"the model comes first, loaded or by name, and not a {type(model).__name__}")
    if isinstance(model, nn.Module) and not hasattr(model, "labels"):
        raise TypeError(
            f"a {type(model).__name__} is not one of vit's models: give its name on the hub, "
            "or the folder in which timm or transformers has saved it"
        )
    inputs = find_inputs(paths, TableOptions(images, image_column), warnings.warn, medium_of(model))
    check_out(out, inputs)
    if not isinstance(model, nn.Module):
        model = load(model).to(choose_device(device))
    elif device != "auto":
        model = model.to(choose_device(device))

    place, inputs = open_out(out, model, inputs)
    results = results_for(model, inputs, top_k, batch_size, precision, merge, view, threshold)
    return results if place is None else save_results(place, inputs, results, warnings.warn)


def results_for(
    model: Classifier,
    inputs: Inputs,
    top_k: int,
    batch_size: int | None,
    precision: str,
    merge: int,
    view: str,
    threshold: float | None,
) -> Iterator[Any]:
    """Wrong arguments are refused at once. The work is done as the results are taken."""
    if top_k < 1 or (batch_size is not None and batch_size < 1):
        raise ValueError("top_k and batch_size must be 1 or more")
    precision = precision_asked_for(model, precision)
    if merge:
        model = task_of(model).with_merging(unwrapped(model), merge)
    if view != "auto":
        model = task_of(model).with_view(unwrapped(model), view)
    if threshold is not None:
        model = task_of(model).with_threshold(unwrapped(model), threshold)
    return task_of(model).predict(model, inputs, top_k, batch_size, precision)


def check_out(out: PathLike | None, inputs: Inputs) -> None:
    """Refuse a table that cannot be written, before a model is fetched. Only the model can tell of a folder."""
    if out is not None and not names_a_folder(destination(out)):
        if Path(out).suffix.lower() in IMAGE_SUFFIXES:
            raise ValueError(
                f"cannot write {out}: the name must end in .csv or .xlsx. "
                "For pictures of boxes or masks, name a folder"
            )
        headings = [heading for listing in inputs.tables for heading in listing.table.columns]
        checked_out(out, _tables_among(inputs), headings)


def open_out(
    out: PathLike | None, model: Classifier, inputs: Inputs
) -> tuple[Path | ResultFolder | None, Inputs]:
    """Where the results go, and the inputs without any pictures that an earlier job has put there."""
    if out is None:
        return None, inputs
    path = destination(out)
    if not names_a_folder(path):
        return path, inputs
    layout = task_of(model).result_layout
    if layout is None:
        raise ValueError(
            f"cannot write {path}: the name must end in .csv or .xlsx, "
            f"since a model of the task {task_name(model)} has no pictures to put in a folder"
        )
    folder = ResultFolder(path, layout, unwrapped(model), _tables_among(inputs))
    return folder, folder.without_own_pictures(inputs)


def _tables_among(inputs: Inputs) -> list[str | Path]:
    """A table among images is no table but a bad file, and is an input all the same."""
    named = inputs.images if isinstance(inputs.images, list) else []
    files = [name for name in named if isinstance(name, str) and is_table(name)]
    return [*files, *(listing.path for listing in inputs.tables)]


def save_results(
    place: Path | ResultFolder, inputs: Inputs, results: Iterable[Any], note: Callable[[str], None]
) -> dict[str, Any]:
    if isinstance(place, ResultFolder):
        summary = save_results(place.table, inputs, place.save_pictures(inputs.images, results), note)
        place.remember(place.table, place.table)
        return summary | {"out": str(place.path)}
    if not inputs.tables:
        return write_results(place, results, None, note)
    from vit.data.tables.kept import kept_columns  # pandas is slow to import.

    kept = kept_columns(inputs.tables, for_workbook=place.suffix.lower() == ".xlsx")
    return write_results(place, results, kept, note)
