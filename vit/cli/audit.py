"""`vit audit`: duplicates, unreadable files and likely wrong labels."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from vit.cli import options
from vit.cli.output import say, table, watching
from vit.defaults import DEFAULT_BACKBONE
from vit.text import first_few

OUT_HELP = "A new folder for the tables and contact sheets. By default audit, or audit-2 if that is taken."
MODEL_HELP = "The checkpoint whose frozen features are used. It must not have learned from these images."
MOST_SHOWN = 10  # rows or files, in the terminal
TELLS_APART = 0.75  # Below this balanced accuracy, the classifier's own mistakes hide many wrong labels.


def audit(
    data: options.Data,
    out: Annotated[Path | None, typer.Option(help=OUT_HELP)] = None,
    model: Annotated[str, typer.Option(help=MODEL_HELP)] = DEFAULT_BACKBONE,
    images: options.Images = None,
    preset: options.Preset = None,
    image_column: options.ImageColumn = None,
    label_column: options.LabelColumn = None,
    group_column: options.GroupColumn = None,
    split_column: options.SplitColumn = None,
    seed: Annotated[int, typer.Option(help="It chooses the folds.")] = 0,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    as_json: options.Json = False,
) -> None:
    """Find duplicates and likely wrong labels.

    All splits of DATA are read, and none of its files is changed.

    \b
    Examples:
      vit audit pets/
      vit audit cases.csv --images photos/ --label-column diagnosis --out findings
    """
    import vit

    columns = {"image": image_column, "label": label_column, "group": group_column, "split": split_column}
    given: dict[str, Any] = {f"{role}_column": name for role, name in columns.items()}
    given |= {"images": images, "preset": preset}
    with watching() as watcher:
        found = vit.audit(
            data, out, model=model, seed=seed, device=device, precision=precision, watcher=watcher, **given
        )
    if as_json:
        print(json.dumps(found))
        return
    _print_labels(found)
    _print_duplicates(found["duplicates"])
    _print_unreadable(found["unreadable"])
    files = sorted(path.name for path in Path(found["out"]).glob("[!.]*"))
    say(f"In {found['out']}: {', '.join(files)}.")


def _print_labels(found: dict[str, Any]) -> None:
    if not found["judged"]:
        say(
            "No label can be judged: that takes two classes or more, each with five separate pictures or groups."
        )
        return
    say(f"Likely wrong labels: {found['likely_wrong']:,} of {found['judged']:,}.")
    if shown := found["rows"][: min(MOST_SHOWN, found["likely_wrong"])]:
        cells = [[_where(row), row["label"], row["suggestion"], f"{row['p_wrong']:.0%}"] for row in shown]
        table(["image", "labelled", "looks like", "wrong"], cells, text_columns=3)
    doubted = [row for row in found["rows"][: found["judged"]] if row["suggestion"] != row["label"]]
    if less_sure := sum(not row["likely_wrong"] for row in doubted):
        say(f"Others that look like another class, less surely: {less_sure:,}. They are in labels.csv.")
    if found["balanced_accuracy"] < TELLS_APART:
        say(
            f"The model tells these classes apart poorly (balanced accuracy {found['balanced_accuracy']:.0%}), "
            "so it misses many wrong labels, and may doubt right ones."
        )
    if found["small_classes"]:
        say(f"Classes that are too small to judge: {first_few(found['small_classes'])}.")


def _where(row: dict[str, Any]) -> str:
    path = Path(row["image"])
    name = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    return name if row["row"] is None else f"row {row['row']}: {name}"


def _print_duplicates(sets: list[dict[str, Any]]) -> None:
    if not sets:
        say("No duplicates.")
        return
    files = sum(len(each["images"]) for each in sets)
    labels = sum(each["different_labels"] for each in sets)
    splits = sum(each["different_splits"] for each in sets)
    say(
        f"Sets of copies: {len(sets):,}, with {files:,} images. "
        f"With different labels: {labels:,}. In different splits: {splits:,}."
    )


def _print_unreadable(problems: list[str]) -> None:
    if problems:
        rest = (
            f" The first {MOST_SHOWN} follow, and all are in labels.csv."
            if len(problems) > MOST_SHOWN
            else ""
        )
        say(f"Unreadable files: {len(problems):,}.{rest}")
    for problem in problems[:MOST_SHOWN]:
        say(f"  {problem}")
