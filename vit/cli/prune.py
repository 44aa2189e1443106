"""`vit prune`: a smaller copy of a trained model."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from vit.cli.options import DEFAULT_MODEL, Device, Model, Precision
from vit.cli.output import say, watching


def prune(
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="Images like those the model will meet. No labels needed.")
    ],
    out: Annotated[Path, typer.Option(help="A new folder for the smaller model.")],
    model: Model = DEFAULT_MODEL,
    share: Annotated[float, typer.Option(help="The share of the heads and MLP units to cut.")] = 0.1,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Cut out the heads and MLP units that a model needs least."""
    import vit
    from vit.devices import choose_device
    from vit.files import destination, require_empty

    out = destination(out)
    require_empty(out)
    chosen = choose_device(device)
    whole = vit.load(model).to(chosen)
    with watching() as watcher:
        smaller = vit.prune(whole, data, share, watcher, precision=precision)
    vit.save(smaller, out)
    before = sum(parameter.numel() for parameter in whole.parameters())
    after = sum(parameter.numel() for parameter in smaller.parameters())
    say(f"From {before:,} parameters to {after:,}, in {out}.")
    say(f"To score it, give `vit evaluate` labelled images and --model {shlex.quote(str(out))}")
