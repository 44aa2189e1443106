"""Arguments and options that several commands share."""

from ast import literal_eval
from pathlib import Path
from typing import Annotated, Any

import typer

DATA_HELP = (
    "Class folders, a table of paths and labels, idx files, or digits, mnist, fashion-mnist, cifar10. "
    "Train and evaluate also take images with masks, or with boxes in COCO, YOLO, Pascal VOC or LabelMe files."
)
PATHS_HELP = "Image files and folders to search, or a table (.csv, .xlsx) that lists images."

Data = Annotated[str, typer.Argument(metavar="DATA", help=DATA_HELP)]
Paths = Annotated[list[Path], typer.Argument(metavar="PATH...", help=PATHS_HELP)]

Model = Annotated[str, typer.Option(help="A run's folder, or a name on the Hugging Face hub.")]
BackendName = Annotated[str, typer.Option(help="How attention is computed: auto, reference, sdpa or triton.")]
Device = Annotated[str, typer.Option(help="auto (an NVIDIA GPU if one works), cpu, cuda, cuda:N or mps.")]
Precision = Annotated[
    str,
    typer.Option(help="auto, fp32, bf16 or fp16. auto is bf16 on a GPU (fp16 on a T4), and fp32 on a CPU."),
]
InferencePrecision = Annotated[
    str,
    typer.Option(
        help="auto, fp32, bf16, fp16 or int8. auto is bf16 on a GPU (fp16 on a T4), and fp32 on a CPU. "
        "On a CPU, int8 is quicker and nearly as accurate."
    ),
]
Merge = Annotated[
    int,
    typer.Option(
        metavar="N",
        help="Merge N pairs of similar tokens in each block, such as 13: quicker, and less accurate.",
    ),
]
Threshold = Annotated[
    float | None,
    typer.Option(
        help="The least score of a detector's boxes, or the least similarity at which an individual is named. "
        "By default the model's own."
    ),
]
View = Annotated[
    str,
    typer.Option(
        help="How a segmentation model sees a large photo: whole, shrunk to the size of its training photos; "
        "in tiles, at their scale; or auto."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the results as JSON.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Change the recipe or the model. May be repeated."),
]

Images = Annotated[
    Path | None, typer.Option(help="The folder of a table's images. By default the table's own.")
]
Preset = Annotated[str | None, typer.Option(help="The columns of a known table: pad-ufes-20.")]
ImageColumn = Annotated[
    str | None, typer.Option(help="The table's column of image files, if it is not obvious.")
]
LabelColumn = Annotated[
    str | None,
    typer.Option(help="The table's column of labels, if it is not obvious; or several, such as a,b,c."),
]
GroupColumn = Annotated[
    str | None, typer.Option(help="The column of patients or the like, whose rows stay together; or none.")
]
SplitColumn = Annotated[
    str | None, typer.Option(help="The column that says train, val or test, if it is not obvious; or none.")
]
FeatureColumns = Annotated[
    str | None,
    typer.Option(
        help="The table's fields to use, with commas between; or none. By default all but identifiers."
    ),
]
ExcludeColumns = Annotated[
    str | None, typer.Option(help="Use all of the table's fields but these, with commas between.")
]


def with_settings(options: dict[str, Any], settings: list[str] | None) -> dict[str, Any]:
    """The options that were given, and each --set NAME=VALUE, as keyword arguments."""
    changes = dict(map(_parse_setting, settings or []))
    if own := changes.keys() & {*options, "watcher", "task"}:
        name = own.pop()
        raise ValueError(
            f"{name} is an option of its own, not one for --set (a model's field is model.{name})"
        )
    return {name: value for name, value in options.items() if value is not None} | changes


def unless_auto(**options: str) -> dict[str, str]:
    """An option that is left at "auto" gives way to --set, and to the run that is being resumed."""
    return {name: value for name, value in options.items() if value != "auto"}


def _parse_setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"--set takes NAME=VALUE, such as learning_rate=0.001, not {text!r}")
    name = name.strip().replace("-", "_")
    if value.lower() in ("true", "false"):
        return name, value.lower() == "true"
    if value.lower() == "none":  # a kind of position, and not Python's None
        return name, "none"
    try:
        return name, literal_eval(value)  # a number, or (height, width)
    except (ValueError, SyntaxError):
        return name, value


def parse_size(text: str) -> tuple[int, int]:
    sides = text.lower().replace("×", "x").split("x")
    if len(sides) > 2 or not all(side.isdecimal() for side in sides):
        raise ValueError(f"a size must look like 112 or 112x224, not {text!r}")
    return int(sides[0]), int(sides[-1])
