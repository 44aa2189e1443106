"""`vit predict`: classify files and folders."""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from vit.cli.options import DEFAULT_MODEL, BackendName, Device, ImageColumn, Images, Json, Model, Precision
from vit.cli.output import complain, inform, progress_bar, say_lines

if TYPE_CHECKING:
    from vit_kernels import Backend


def predict(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...",
            help="Image files, or folders to search. For a model trained with a table, a table.",
        ),
    ],
    model: Model = DEFAULT_MODEL,
    backend: BackendName = "auto",
    top_k: Annotated[int, typer.Option(help="How many labels to give for each image.")] = 5,
    images: Images = None,
    image_column: ImageColumn = None,
    device: Device = "auto",
    precision: Precision = "auto",
    as_json: Json = False,
) -> None:
    """Classify images. A bad file is named, the rest are classified, and the exit status is 1."""
    from vit.data.images import is_image

    files, failures = _gather(paths)
    results: Any = []
    if files:
        import vit
        from vit.devices import choose_device

        chosen = choose_device(device)
        classifier = vit.load(model).to(chosen)
        vit.set_backend(classifier, cast("Backend", backend))
        results = vit.predict(
            classifier, files, top_k, images=images, image_column=image_column, precision=precision
        )

    # An image gives one result. A table gives one for each row, and they are not counted beforehand.
    total = len(files) if all(map(is_image, files)) else None
    printed = 0
    with progress_bar() as progress:
        for result in progress.track(results, total=total, description="Predicting"):
            if result.error:
                complain(result.error)
                failures += 1
            elif as_json:  # One line at a time, so that no number of images fills the memory.
                sys.stdout.write((",\n" if printed else "[\n") + json.dumps(result.record()))
                printed += 1
            else:
                say_lines(result.lines())
        if as_json:
            print("\n]" if printed else "[]")
    if failures:
        raise typer.Exit(1)


def _gather(paths: list[Path]) -> tuple[list[Path], int]:
    """The files to classify, and how many of the paths gave none."""
    from vit.data.images import count_by_kind, describe_passed_over, find_images

    files = []
    failures = 0
    for path in paths:
        passed_over: Counter[str] = Counter()
        if not path.exists():
            complain(f"{path}: no such file or folder")
            failures += 1
        elif found := (list(find_images(path, passed_over)) if path.is_dir() else [path]):
            files += found
            if passed_over:
                inform(describe_passed_over(path, passed_over))
        else:
            others = f", only other files: {count_by_kind(passed_over)}" if passed_over else ""
            complain(f"{path}: no images in this folder{others}")
            failures += 1
    return files, failures
