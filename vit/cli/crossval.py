"""`vit crossval`: images with a table, compared over folds."""

import json
from pathlib import Path
from typing import Annotated

import typer

from vit.cli import options
from vit.cli.output import SMALLER_PIECES, if_gpu_is_full, inform, resumable, say, table, watching

MODEL_HELP = "The backbone: a checkpoint or an architecture, ours or timm's."
FUSION_HELP = "concat, metablock, metanet or mat; by default all. May be repeated."
PROTOCOL_HELP = (
    "grouped; or paper, which is optimistic: it ignores groups, and the scored fold chooses the epoch."
)


def crossval(
    path: Annotated[Path, typer.Argument(metavar="TABLE", help="A .csv or .xlsx with a row for each image.")],
    out: Annotated[Path, typer.Option(help="A new folder for the report.")],
    model: Annotated[str, typer.Option(help=MODEL_HELP)] = "facebook/dinov2-small",
    images: options.Images = None,
    preset: options.Preset = None,
    image_column: options.ImageColumn = None,
    label_column: options.LabelColumn = None,
    group_column: options.GroupColumn = None,
    split_column: options.SplitColumn = None,
    feature_columns: options.FeatureColumns = None,
    exclude_columns: options.ExcludeColumns = None,
    freeze: Annotated[
        bool, typer.Option("--freeze", help="Compute the backbone's features only once.")
    ] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Keep the methods that finished in --out.")
    ] = False,
    fusion: Annotated[list[str] | None, typer.Option(help=FUSION_HELP)] = None,
    protocol: Annotated[str, typer.Option(help=PROTOCOL_HELP)] = "grouped",
    folds: int = 5,
    seed: int = 0,
    recipe: str | None = None,
    epochs: int | None = None,
    settings: options.Settings = None,
    cache: Annotated[
        Path | None, typer.Option(help="A folder for frozen features. By default the user's cache.")
    ] = None,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    as_json: options.Json = False,
) -> None:
    """Compare ways to classify images with a table, on folds that keep each patient together."""
    given = {
        "model": model,
        "images": images,
        "preset": preset,
        "image_column": image_column,
        "label_column": label_column,
        "group_column": group_column,
        "split_column": split_column,
        "feature_columns": feature_columns,
        "exclude_columns": exclude_columns,
        "freeze": freeze,
        "resume": resume,
        "fusions": fusion or None,
        "protocol": protocol,
        "folds": folds,
        "seed": seed,
        "recipe": recipe,
        "epochs": epochs,
        "cache": cache,
        "device": device,
        **options.unless_auto(precision=precision),
    }
    arguments = options.with_settings({"table": path, "out": out} | given, settings)
    import vit

    with resumable("method"), watching() as watcher, if_gpu_is_full(SMALLER_PIECES):
        report = vit.crossval(watcher=watcher, **arguments)
    if protocol == "paper":
        inform(
            "These scores are optimistic: patients are in several folds, and each fold chose its own epoch."
        )
    if as_json:
        print(json.dumps(report))
        return

    scores = ("balanced_accuracy", "auc")
    say(f"Mean ± standard deviation over {folds} folds. Protocol: {report[0]['protocol']}.")
    table(
        ["method", "balanced accuracy", "macro AUC"],
        [
            [row["method"], *("{mean:.3f} ± {std:.3f}".format(**row[name]) for name in scores)]
            for row in report
        ],
    )
    classes = list(report[0]["recall"])
    say()
    table(
        ["recall", *(row["method"] for row in report)],
        [[name, *(f"{row['recall'][name]:.2f}" for row in report)] for name in classes],
    )
    say(f"`blanks` sees only which fields are empty. Chance is {1 / len(classes):.3f}.")
    say(f"The plots and every prediction are in {out}.")
