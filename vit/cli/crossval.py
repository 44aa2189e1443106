"""`vit crossval`: a model's score over folds, with or without a table's fields."""

import json
import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from vit.cli import options
from vit.cli.output import SMALLER_PIECES, if_gpu_is_full, inform, resumable, say, table, watching
from vit.cli.scores import point_out_never_predicted, print_each
from vit.defaults import DEFAULT_BACKBONE

MODEL_HELP = (
    f"A checkpoint or an architecture, such as timm/resnet50.a1_in1k or cnn. auto is {DEFAULT_BACKBONE}, "
    "but a new ViT for images of 48 px or less that have no fields."
)
FREEZE_HELP = (
    "Compute the model's features once and train only heads, or fine-tune all of it on every fold. "
    "A --model is fine-tuned. The default one is frozen, unless there is a GPU and 1,000 images or more."
)
FUSION_HELP = "For a table's fields: concat, metablock, metanet or mat; by default all. May be repeated."
PROTOCOL_HELP = (
    "grouped; or paper, which is optimistic: it ignores groups, and the scored fold chooses the epoch."
)
FOLDS_HELP = "How many folds. By default 5, or fewer if the rarest class cannot fill so many."
RECIPE_HELP = "Such as freeze, finetune, fusion-freeze or fusion-paper. By default, one that suits the model."
SCORES = {"accuracy": "accuracy", "balanced_accuracy": "balanced accuracy", "auc": "macro AUC"}


def crossval(
    context: typer.Context,
    data: options.Data,
    out: Annotated[Path, typer.Option(help="A new folder for the report.")],
    model: Annotated[str, typer.Option(help=MODEL_HELP)] = "auto",
    images: options.Images = None,
    preset: options.Preset = None,
    image_column: options.ImageColumn = None,
    label_column: options.LabelColumn = None,
    group_column: options.GroupColumn = None,
    split_column: options.SplitColumn = None,
    feature_columns: options.FeatureColumns = None,
    exclude_columns: options.ExcludeColumns = None,
    freeze: Annotated[bool | None, typer.Option("--freeze/--no-freeze", help=FREEZE_HELP)] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Keep the methods that finished in --out.")
    ] = False,
    fusion: Annotated[list[str] | None, typer.Option(help=FUSION_HELP)] = None,
    protocol: Annotated[str, typer.Option(help=PROTOCOL_HELP)] = "grouped",
    folds: Annotated[int | None, typer.Option(help=FOLDS_HELP)] = None,
    seed: Annotated[int, typer.Option(help="It chooses the folds and the initial weights.")] = 0,
    recipe: Annotated[str | None, typer.Option(help=RECIPE_HELP)] = None,
    epochs: Annotated[int | None, typer.Option(help="For each fold. By default the recipe's.")] = None,
    settings: options.Settings = None,
    cache: Annotated[
        Path | None, typer.Option(help="A folder for frozen features. By default the user's cache.")
    ] = None,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    as_json: options.Json = False,
) -> None:
    """Score a model on folds that keep patients and copies together.

    Every image is scored by a model that has not learned from it. If DATA is a table with further fields,
    the ways to use them are compared.

    \b
    Examples:
      vit crossval pets/ --out study
      vit crossval cases.csv --images photos/ --label-column diagnosis --out study
    """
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
    arguments = options.with_settings({"data": data, "out": out} | given, settings)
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

    _print_report(report)
    say(f"The plots and every prediction are in {out}.")
    imports = context.find_root().params["imports"] or []
    _suggest_final_model(report, out, imports)


def _print_report(report: list[dict[str, Any]]) -> None:
    first = report[0]
    say(f"Mean ± standard deviation over {len(first['auc']['folds'])} folds. Protocol: {first['protocol']}.")
    table(
        ["method", *SCORES.values()],
        [
            [row["method"], *("{mean:.3f} ± {std:.3f}".format(**row[name]) for name in SCORES)]
            for row in report
        ],
    )
    if len(report) == 1:
        print_each("class", first["classes"])
        point_out_never_predicted(first["classes"])
        return

    classes = list(first["recall"])
    say()
    table(
        ["recall", *(row["method"] for row in report)],
        [[name, *(f"{row['recall'][name]:.2f}" for row in report)] for name in classes],
    )
    say(f"`blanks` sees only which fields are empty. Chance is {1 / len(classes):.3f}.")


def _suggest_final_model(report: list[dict[str, Any]], out: Path, imports: list[str]) -> None:
    trainable = [row for row in report if row["train_arguments"]]
    best = max(trainable, key=lambda row: row["balanced_accuracy"]["mean"])
    if len(trainable) == 1:
        say("To train a final model:")
    else:
        say(
            f"Of the methods that read the images, {best['method']} has the best balanced accuracy, "
            "which being chosen flatters a little. To train a final model:"
        )
    final = f"{out if out.name.strip('.') else out.resolve()}-model"
    before = [word for name in imports for word in ("--import", name)]
    say(f"  {shlex.join(['vit', *before, 'train', *best['train_arguments'], '--out', final])}")
