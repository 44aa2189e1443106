"""`vit similar`: the photos that are most like a query."""

import json
from pathlib import Path
from typing import Annotated

import typer

from vit.cli.options import Device, ImageColumn, Images, InferencePrecision, Json
from vit.cli.output import inform, say, watching
from vit.defaults import DEFAULT_BACKBONE

SIDE = "an image, a folder, a table, or an .npz from `vit embed`."
MODEL_HELP = f"The model that embeds images. By default the one that made the .npz, or {DEFAULT_BACKBONE}."
OUT_HELP = "Write the matches to this .csv or .xlsx instead of printing them."


def similar(
    query: Annotated[Path, typer.Argument(metavar="QUERY", help=f"What to look for: {SIDE}")],
    gallery: Annotated[Path, typer.Argument(metavar="GALLERY", help=f"Where to look: {SIDE}")],
    top_k: Annotated[int, typer.Option(help="How many matches to give for each query.")] = 5,
    out: Annotated[Path | None, typer.Option(help=OUT_HELP)] = None,
    sheet: Annotated[
        Path | None, typer.Option(help="A .png that shows the queries with their matches.")
    ] = None,
    model: Annotated[str | None, typer.Option(help=MODEL_HELP)] = None,
    images: Images = None,
    image_column: ImageColumn = None,
    device: Device = "auto",
    precision: InferencePrecision = "auto",
    as_json: Json = False,
) -> None:
    """Find the photos that are most like each query.

    A query is not its own match. A bad file is named, the rest are searched, and the exit status is 1.

    \b
    Examples:
      vit similar photo.jpg photos/ --sheet similar.png
      vit similar new/ photos.npz --top-k 3 --out matches.csv
    """
    import vit

    with watching() as watcher:
        results = vit.similar(
            query,
            gallery,
            top_k,
            out=out,
            sheet=sheet,
            model=model,
            images=images,
            image_column=image_column,
            device=device,
            precision=precision,
            watcher=watcher,
        )
    if as_json:
        print(json.dumps(results))
    elif out is None:
        for result in results:
            say(result["query"])
            for match in result["matches"]:
                say(f"  {match['similarity']:6.3f}  {match['path']}")
            if not result["matches"]:
                say("  The gallery has no other photo.")
    for path in filter(None, (out, sheet)):
        inform(f"Saved {path}")
    if results.errors:
        raise typer.Exit(1)
