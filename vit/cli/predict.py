"""`vit predict`: a model's answers for files, folders or a table."""

import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from vit.cli.importing import import_torch_quickly
from vit.cli.options import (
    BackendName,
    Device,
    ImageColumn,
    Images,
    InferencePrecision,
    Json,
    Merge,
    Model,
    Paths,
    Threshold,
    View,
)
from vit.cli.output import complain, inform, progress_bar, say_lines
from vit.defaults import DEFAULT_CLASSIFIER

if TYPE_CHECKING:
    from vit_kernels import Backend

OUT_HELP = (
    "Write the results to this .csv or .xlsx, with a table's own columns, instead of printing them. "
    "For masks, boxes or reconstructions it may be a folder, which gets pictures too."
)
BATCH_HELP = "How many images the model takes at once. A classifier's default is 8, or 64 on a GPU."


def predict(
    paths: Paths,
    model: Model = DEFAULT_CLASSIFIER,
    out: Annotated[Path | None, typer.Option(help=OUT_HELP)] = None,
    top_k: Annotated[int, typer.Option(help="How many labels to give for each image.")] = 5,
    batch_size: Annotated[int | None, typer.Option(help=BATCH_HELP)] = None,
    images: Images = None,
    image_column: ImageColumn = None,
    backend: BackendName = "auto",
    device: Device = "auto",
    precision: InferencePrecision = "auto",
    merge: Merge = 0,
    view: View = "auto",
    threshold: Threshold = None,
    as_json: Json = False,
) -> None:
    """Give a model's answer for each image.

    A bad file is named, the rest are answered, and the exit status is 1.

    \b
    Examples:
      vit predict photo.jpg holiday/
      vit predict new/ --model runs/mine --out results.csv
      vit predict cases.xlsx --images photos/ --model runs/mine --out results.xlsx
      vit predict new/ --model runs/cells --out results/
      vit predict street.jpg --model facebook/detr-resnet-50 --threshold 0.5 --out found/
      vit predict holiday/ --precision int8 --merge 13
    """
    import_torch_quickly()
    import vit
    from vit import inference
    from vit.checkpoints.media import medium_of
    from vit.data.decoding import NoImage
    from vit.data.inputs import find_inputs
    from vit.data.tables.options import TableOptions
    from vit.devices import choose_device

    inputs = find_inputs(paths, TableOptions(images, image_column), inform, medium_of(model))
    found = cast("list[Any]", inputs.images)
    if not inputs.tables and all(isinstance(image, NoImage) for image in found):  # Spare the download.
        for image in found:
            complain(f"{image}: {image.cause}")
        if as_json:
            print("[]")
        raise typer.Exit(1)
    inference.check_out(out, inputs)

    chosen = choose_device(device)
    classifier = vit.load(model).to(chosen)
    vit.set_backend(classifier, cast("Backend", backend))
    place, inputs = inference.open_out(out, classifier, inputs)
    total = len(cast("list[Any]", inputs.images))
    results = inference.results_for(classifier, inputs, top_k, batch_size, precision, merge, view, threshold)

    with progress_bar() as progress:
        results = _with_complaints(progress.track(results, total=total, description="Predicting"))
        if as_json:
            results = _printed_as_json(results)
        elif place is None:
            results = _printed(results)

        if place is None:
            errors = sum(bool(result.error) for result in results)
        else:
            saved = inference.save_results(place, inputs, results, inform)
            errors = saved["errors"]
            inform(f"Saved {saved['out']}. Rows: {saved['rows']:,}. With an error: {errors:,}.")
    if errors:
        raise typer.Exit(1)


# Each of these prints a result and passes it on, so that no number of images fills the memory.


def _with_complaints(results: Iterable[Any]) -> Iterator[Any]:
    for result in results:
        if result.error:
            complain(result.error)
        yield result


def _printed(results: Iterable[Any]) -> Iterator[Any]:
    for result in results:
        if not result.error:
            say_lines(result.lines())
        yield result


def _printed_as_json(results: Iterable[Any]) -> Iterator[Any]:
    is_first = True
    for result in results:
        if not result.error:
            sys.stdout.write(("[\n" if is_first else ",\n") + json.dumps(result.record()))
            is_first = False
        yield result
    print("[]" if is_first else "\n]")
