"""`vit shapes`: one image's way through the model, as a table."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vit.cli.options import Json, parse_size
from vit.cli.output import say, table

if TYPE_CHECKING:
    from vit.explain.costs import Step


def shapes(
    model: Annotated[
        str | None, typer.Option(help="Start from this architecture, folder or hub name.")
    ] = None,
    image_size: Annotated[str | None, typer.Option(help="One side, or HEIGHTxWIDTH.")] = None,
    patch_size: Annotated[int | None, typer.Option(help="The side of a patch, in pixels.")] = None,
    patch_overlap: Annotated[
        int | None, typer.Option(help="How many pixels a patch reaches into each neighbour.")
    ] = None,
    channels: Annotated[int | None, typer.Option(help="3 for colour, or 1 for grey.")] = None,
    dim: Annotated[int | None, typer.Option(help="The width of a token.")] = None,
    depth: Annotated[int | None, typer.Option(help="The number of blocks.")] = None,
    heads: Annotated[int | None, typer.Option(help="The number of attention heads in a block.")] = None,
    mlp: Annotated[str | None, typer.Option(help="gelu or depthwise.")] = None,
    mlp_ratio: Annotated[
        float | None, typer.Option(help="The MLP's hidden width, as a multiple of --dim.")
    ] = None,
    positions: Annotated[
        str | None, typer.Option(help="learned, none, sincos, relative, peg or rope.")
    ] = None,
    merge: Annotated[int | None, typer.Option(help="Pairs of tokens that each block merges.")] = None,
    num_classes: Annotated[int | None, typer.Option(help="The number of classes, or 0 for no head.")] = None,
    every_block: Annotated[bool, typer.Option("--all", help="Show every block, not only the first.")] = False,
    as_json: Json = False,
) -> None:
    """Show the shape, parameters and FLOPs of every step.

    The default is ViT-B/16 at 112 px. The options change one setting each.

    \b
    Examples:
      vit shapes --mlp depthwise
      vit shapes --model vit_tiny_patch16_224 --image-size 384
      vit shapes --model facebook/dinov2-small
    """
    from vit.checkpoints.loading import find_config, find_input_size
    from vit.classifier import downstream_config
    from vit.explain.costs import walk
    from vit.model import ViTConfig
    from vit.variants import override

    changes: dict[str, Any] = {
        "image_size": parse_size(image_size) if image_size else None,
        "patch_size": patch_size,
        "patch_overlap": patch_overlap,
        "channels": channels,
        "dim": dim,
        "depth": depth,
        "heads": heads,
        "mlp": mlp,
        "mlp_ratio": mlp_ratio,
        "positions": positions,
        "merge": merge,
        "num_classes": num_classes,
    }
    config = downstream_config(find_config(model)) if model else ViTConfig()
    config = override(config, {name: value for name, value in changes.items() if value is not None})
    steps = walk(config, find_input_size(model) if model and not image_size else None)
    if as_json:
        print(json.dumps([step._asdict() for step in steps]))
    else:
        print_walk(steps, every_block)


def print_walk(steps: "list[Step]", every_block: bool = False) -> None:
    from vit.explain.costs import fold_blocks

    def row(name: str, shape: tuple[int, ...], parameters: int, flops: int) -> list[str]:
        return [
            name,
            "×".join(map(str, shape)),
            *(f"{count:,}" if count else "" for count in (parameters, flops)),
        ]

    total = row("total", (), sum(step.parameters for step in steps), sum(step.flops for step in steps))
    shown = steps if every_block else fold_blocks(steps)
    table(["step", "shape", "parameters", "FLOPs"], [*(row(*step) for step in shown), total], text_columns=2)
    example = "cloud" if steps[0].name == "points" else "image"
    say(f"For one {example}. FLOPs count products and convolutions, a multiply-add as two.")
