"""`vit prune`: a smaller copy of a trained model."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from vit.cli import options
from vit.cli.output import say, watching
from vit.defaults import DEFAULT_CLASSIFIER


def prune(
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="Images like those the model will meet. No labels needed.")
    ],
    out: Annotated[Path, typer.Option(help="A new folder for the smaller model.")],
    model: options.Model = DEFAULT_CLASSIFIER,
    share: Annotated[float, typer.Option(help="The share of the heads and MLP units to cut.")] = 0.1,
    images: options.Images = None,
    preset: options.Preset = None,
    image_column: options.ImageColumn = None,
    label_column: options.LabelColumn = None,
    group_column: options.GroupColumn = None,
    split_column: options.SplitColumn = None,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
) -> None:
    """Cut out the heads and MLP units that a model needs least.

    \b
    Example:
      vit prune pets/ --model runs/pets --share 0.2 --out runs/smaller
    """
    import vit
    from vit.devices import choose_device
    from vit.files import destination, require_empty

    out = destination(out)
    require_empty(out)
    chosen = choose_device(device)
    whole = vit.load(model).without_pretraining_parts().to(chosen)
    with watching() as watcher:
        smaller = vit.prune(
            whole,
            data,
            share,
            watcher,
            precision=precision,
            images=images,
            preset=preset,
            image_column=image_column,
            label_column=label_column,
            group_column=group_column,
            split_column=split_column,
        )
    vit.save(smaller, out)
    before = sum(parameter.numel() for parameter in whole.parameters())
    after = sum(parameter.numel() for parameter in smaller.parameters())
    say(f"From {before:,} parameters to {after:,}, in {out}.")
    if smaller.labels:
        say(f"To score it, give `vit evaluate` labelled images and --model {shlex.quote(str(out))}")
