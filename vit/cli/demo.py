"""`vit demo`: one photo through the model, the kernel and pretrained weights."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from vit.cli.options import DEFAULT_MODEL, Json, Model
from vit.cli.output import inform, say, table
from vit.cli.predict import as_record, print_result
from vit.cli.shapes import print_walk

PICTURE = Path("vit-demo.png")


def demo(
    image: Annotated[Path | None, typer.Argument(help="A photo. The default comes with matplotlib.")] = None,
    model: Model = DEFAULT_MODEL,
    out: Annotated[Path, typer.Option(help="Where to save the picture of where the model looks.")] = PICTURE,
    as_json: Json = False,
) -> None:
    """Walk a photo through the 112×112 ViT, check and time the kernel, and classify the photo."""
    import vit
    from vit import showcase
    from vit.checkpoints import DownloadError
    from vit.inference import default_device

    show = inform if as_json else say
    path, device = image or showcase.sample_photo(), default_device()
    photo = vit.load_image(path)

    show(f"1. {path.name} ({photo.width}×{photo.height}) through the 112×112 ViT, with random weights")
    steps, qkv = showcase.walk_photo(photo)
    if not as_json:
        print_walk(steps)

    show("")
    show("2. The Triton kernel against the reference, on that photo's Q, K and V")
    kernel = showcase.compare_backends(qkv.to(device))
    if not as_json:
        _print_comparison(kernel)

    show("")
    show(f"3. The photo according to {model}")
    prediction = None
    try:
        classifier = vit.load(model).to(device)
    except DownloadError as error:
        if model != DEFAULT_MODEL:
            raise
        show(f"Skipped, and the picture too: {error}. Once online, the demo downloads it (346 MB).")
    else:
        show("At its own size, {}×{}.".format(*classifier.preprocessing.size))
        (result,) = vit.predict(classifier, [path])
        prediction = as_record(result)
        if not as_json:
            print_result(result._replace(path=path.name))
        show("")
        try:
            vit.explain.explain(classifier, path, out)
            show(f"4. Where the model looks: saved {out}")
        except (ValueError, OSError) as error:  # such as a folder that cannot be written to
            show(f"4. Skipped the picture of where the model looks: {error}")

    if as_json:
        print(
            json.dumps(
                {"shapes": [step._asdict() for step in steps], "kernel": kernel, "prediction": prediction}
            )
        )
    if not all(error["ok"] for error in kernel["errors"].values()):
        raise ValueError("the Triton kernel's error is above its bound on this machine")


def _print_comparison(report: dict[str, Any]) -> None:
    for note in report["notes"]:
        say(note)
    if report["errors"]:
        rows = [
            [name, f"{error['found']:.1e}", f"{error['allowed']:.1e}", "ok" if error["ok"] else "WRONG"]
            for name, error in report["errors"].items()
        ]
        table(["kernel against float64", "largest error", "allowed", ""], rows)
    say()
    slowest = report["seconds"]["reference"]
    rows = [
        [name, *(f"{seconds * 1e3:.3f} ms ({base / seconds:.1f}×)" for seconds, base in zip(times, slowest))]
        for name, times in report["seconds"].items()
    ]
    table([report["timed"], "forward", "forward + backward"], rows)
