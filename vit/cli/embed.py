"""`vit embed`: one vector for each image."""

import json
from pathlib import Path
from typing import Annotated

import typer

from vit.cli.options import Device, ImageColumn, Images, InferencePrecision, Json, Paths
from vit.cli.output import say, watching
from vit.defaults import DEFAULT_BACKBONE

MODEL_HELP = "A name on the Hugging Face hub or a folder: one of our models, or one of timm's."


def embed(
    paths: Paths,
    out: Annotated[Path, typer.Option(help="An .npz for the arrays `paths` and `embeddings`.")],
    model: Annotated[str, typer.Option(help=MODEL_HELP)] = DEFAULT_BACKBONE,
    images: Images = None,
    image_column: ImageColumn = None,
    device: Device = "auto",
    precision: InferencePrecision = "auto",
    as_json: Json = False,
) -> None:
    """Turn each image into a vector, to search or cluster.

    A bad file is named, the rest are embedded, and the exit status is 1.

    \b
    Examples:
      vit embed photos/ --out photos.npz
      vit embed cases.csv --images photos/ --model runs/mine --out cases.npz
    """
    import vit

    with watching() as watcher:
        found = vit.embed(
            paths,
            out,
            model=model,
            images=images,
            image_column=image_column,
            device=device,
            precision=precision,
            watcher=watcher,
        )
    count, dim = found.embeddings.shape
    if as_json:
        print(
            json.dumps({"out": str(out), "model": model, "images": count, "dim": dim, "errors": found.errors})
        )
    else:
        left_out = f" Left out: {len(found.errors):,}." if found.errors else ""
        say(f"Saved {out}. Images: {count:,}, of {dim:,} numbers each.{left_out}")
    if found.errors:
        raise typer.Exit(1)
