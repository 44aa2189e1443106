"""Options that several commands share."""

from typing import Annotated

import typer

DEFAULT_MODEL = "google/vit-base-patch16-224"

Model = Annotated[str, typer.Option(help="A name on the Hugging Face hub, or a folder.")]
BackendName = Annotated[str, typer.Option(help="How attention is computed: auto, reference, sdpa or triton.")]
Json = Annotated[bool, typer.Option("--json", help="Print the results as JSON.")]


def parse_size(text: str) -> tuple[int, int]:
    sides = text.lower().replace("×", "x").split("x")
    if len(sides) > 2 or not all(side.isdecimal() for side in sides):
        raise ValueError(f"a size must look like 112 or 112x224, not {text!r}")
    return int(sides[0]), int(sides[-1])
