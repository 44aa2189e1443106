"""`vit demo`: one photo through pretrained weights, the model and the kernel."""

import json
from pathlib import Path
from typing import Annotated

import typer

from vit.cli.bench import print_report
from vit.cli.options import Device, Json, Model, Precision
from vit.cli.output import inform, say, say_lines
from vit.cli.shapes import print_walk
from vit.defaults import DEFAULT_CLASSIFIER

PICTURE = Path("vit-demo.png")


def demo(
    image: Annotated[Path | None, typer.Argument(help="A photo. The default comes with matplotlib.")] = None,
    model: Model = DEFAULT_CLASSIFIER,
    out: Annotated[Path, typer.Option(help="Where to save the picture of where the model looks.")] = PICTURE,
    device: Device = "auto",
    precision: Precision = "auto",
    as_json: Json = False,
) -> None:
    """Classify a photo, walk it through the 112×112 ViT, and compare the kernel with the reference.

    \b
    Examples:
      vit demo
      vit demo photo.jpg --out look.png
    """
    import vit
    from vit.benchmarking.attention import require_correct_kernel
    from vit.checkpoints import DownloadError
    from vit.cli import showcase
    from vit.data.images import sample_photo
    from vit.devices import choose_device, choose_precision

    show = inform if as_json else say
    where = choose_device(device)
    dtype = choose_precision(precision, where)
    path = image or sample_photo()
    photo = vit.load_image(path)

    show(f"1. The photo according to {model}")
    prediction = None
    try:
        classifier = vit.load(model).to(where)
    except DownloadError as error:
        if model != DEFAULT_CLASSIFIER:
            raise
        show(f"Skipped, and the picture too: {error}. Once online, the demo downloads it (346 MB).")
    else:
        (result,) = vit.predict(classifier, [path], precision=precision)
        prediction = result.record()
        if not as_json:
            say_lines(result._replace(path=path.name).lines())
        try:
            vit.explain.explain(classifier, path, out)
            show(f"Where the model looks: saved {out}")
        except (ValueError, OSError) as error:  # such as a folder that cannot be written to
            show(f"Skipped the picture of where the model looks: {error}")

    show("")
    show(f"2. {path.name} ({photo.width}×{photo.height}) through the 112×112 ViT, with random weights")
    steps, qkv = showcase.walk_photo(photo)
    if not as_json:
        print_walk(steps)

    show("")
    show("3. The Triton kernel against the reference, on that photo's Q, K and V")
    kernel = showcase.compare_backends(qkv.to(where, dtype), precision)
    if as_json:
        shapes = [step._asdict() for step in steps]
        print(json.dumps({"prediction": prediction, "shapes": shapes, "kernel": kernel}))
    else:
        print_report(kernel)
        say("`vit bench` does this at other lengths too, and draws it.")
    require_correct_kernel(kernel)
