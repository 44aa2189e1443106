"""`vit explain`: where the model looks."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from vit.cli.options import BackendName, Device, Model, Precision, parse_size
from vit.cli.output import say
from vit.defaults import DEFAULT_CLASSIFIER

if TYPE_CHECKING:
    from vit_kernels import Backend

METHOD_HELP = "overview (the default), attention, rollout, relevance, distance, positions or pca."
LAYER_HELP = "For attention. A figure's default is the last, and a page opens on the middle one."


def explain(
    image: Annotated[Path, typer.Argument(help="A photo.")],
    out: Annotated[Path, typer.Option(help="A .png for a figure, or a .html for a page to explore.")],
    model: Model = DEFAULT_CLASSIFIER,
    method: Annotated[str | None, typer.Option(help=METHOD_HELP)] = None,
    target: Annotated[
        str | None, typer.Option("--class", help="The class to explain: a name or a number.")
    ] = None,
    layer: Annotated[int | None, typer.Option(help=LAYER_HELP)] = None,
    size: Annotated[str | None, typer.Option(help="Show the model the whole photo at HEIGHTxWIDTH.")] = None,
    max_mb: Annotated[float, typer.Option(help="A page opens up as many layers as fit in this size.")] = 15.0,
    backend: BackendName = "auto",
    device: Device = "auto",
    precision: Precision = "fp32",
) -> None:
    """Draw where a model looks in a photo, or write a page that walks through the whole model.

    \b
    Examples:
      vit explain photo.jpg --out look.png
      vit explain photo.jpg --out tie.png --method relevance --class "bow tie"
      vit explain photo.jpg --out look.html --model facebook/dinov2-small
    """
    import vit
    from vit.devices import choose_device

    shape = parse_size(size) if size else None
    chosen = choose_device(device)
    classifier = vit.load(model).to(chosen)
    vit.set_backend(classifier, cast("Backend", backend))
    vit.explain.explain(
        classifier,
        image,
        out,
        method=method,
        target=target,
        layer=layer,
        size=shape,
        precision=precision,
        max_mb=max_mb,
    )
    say(f"Saved {out}")
