"""`vit export`: a model for ONNX Runtime, OpenVINO, timm or transformers."""

import json
from pathlib import Path
from typing import Annotated

import typer

from vit.cli import options
from vit.cli.output import say_lines


def export(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A name on the Hugging Face hub, or a folder.")
    ],
    out: Annotated[Path, typer.Option(help="A .onnx file, or for timm and transformers a folder.")],
    format: Annotated[str, typer.Option(help="onnx, timm or transformers.")] = "onnx",
    as_json: options.Json = False,
) -> None:
    """Write a model as ONNX, or for timm or transformers.

    The export has the labels and the preprocessing, and is checked on the CPU against the model's outputs.

    Example: vit export runs/pets --format onnx --out pets.onnx
    """
    import vit

    exported = vit.export(model, out, format)
    if as_json:
        print(json.dumps(exported.record(), indent=2))
    else:
        say_lines(exported.lines())
