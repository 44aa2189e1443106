"""`vit train` and `vit evaluate`."""

import json
import os
import sys
from ast import literal_eval
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from vit.cli.options import Json
from vit.cli.output import inform, progress_bar, say, table
from vit.training.watcher import Watcher

DATA_HELP = "Class folders, a table of paths and labels, idx files, or digits, mnist, fashion-mnist, cifar10."
Data = Annotated[str, typer.Argument(metavar="DATA", help=DATA_HELP)]
LabelColumn = Annotated[str | None, typer.Option(help="The table's column of labels, if it is not obvious.")]


def train(
    data: Data,
    out: Annotated[Path, typer.Option(help="A new folder for the model, its metrics and plots.")],
    model: Annotated[
        str | None, typer.Option(help="A checkpoint to fine-tune, or an architecture such as cnn.")
    ] = None,
    recipe: Annotated[
        str | None, typer.Option(help="By default, one that suits the images and hardware.")
    ] = None,
    epochs: int | None = None,
    seed: int | None = None,
    freeze: Annotated[bool, typer.Option("--freeze", help="Train only a new head on --model.")] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in --out.")] = False,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Change the recipe or the model. May be repeated."),
    ] = None,
    label_column: LabelColumn = None,
    as_json: Json = False,
) -> None:
    """Train a model from scratch, or fine-tune one."""
    changes = dict(map(_parse_setting, settings or []))
    options: dict[str, Any] = {
        "model": model,
        "recipe": recipe,
        "epochs": epochs,
        "seed": seed,
        "freeze": freeze,
        "resume": resume,
    }
    options |= {"data": data, "out": out, "label_column": label_column}
    if own := changes.keys() & {*options, "watcher"}:
        raise ValueError(f"{own.pop()} is an option of its own, not one for --set")
    import torch

    import vit

    try:
        with watching() as watcher:
            report = vit.train(watcher=watcher, **options, **changes)
    except torch.OutOfMemoryError as error:
        raise ValueError(
            "the GPU is out of memory: work in smaller pieces, with --set accumulate=8"
        ) from error
    except KeyboardInterrupt:
        inform("Stopped. Add --resume to the same command to continue from the last finished epoch.")
        raise typer.Exit(130) from None

    if os.environ.get("RANK", "0") != "0":  # under torchrun, the first process reports
        return
    if as_json:
        print(json.dumps(report))
        return
    print_scores({name: report[name] for name in ("validation", "test") if name in report})
    seconds = report["seconds"]
    say(
        f"Set-up {seconds['setup']:.0f} s, training {seconds['training']:.0f} s. The model and plots are in {out}."
    )


def evaluate(
    data: Data,
    model: Annotated[str, typer.Option(help="A run folder, a saved model or a hub name.")],
    split: Annotated[
        str | None, typer.Option(help="By default test, else validation, else all images.")
    ] = None,
    label_column: LabelColumn = None,
    as_json: Json = False,
) -> None:
    """Score a model on labelled images."""
    import vit

    with watching() as watcher:
        scores = vit.evaluate(data, model, split=split, label_column=label_column, watcher=watcher)
    if as_json:
        print(json.dumps(scores))
    else:
        print_scores({scores["split"]: scores})


def _parse_setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"--set takes NAME=VALUE, such as learning_rate=0.001, not {text!r}")
    name = name.strip().replace("-", "_")
    try:
        return name, literal_eval(value.capitalize())  # numbers, true and false, (height, width)
    except (ValueError, SyntaxError):
        return name, value


def print_scores(by_split: dict[str, dict[str, Any]]) -> None:
    from vit.training.metrics import SCORES

    rows = [["images", *(f"{scores['images']:,}" for scores in by_split.values())]]
    for name in SCORES:
        cells = [
            "undefined" if scores[name] is None else f"{scores[name]:.4f}" for scores in by_split.values()
        ]
        rows.append([name.replace("_", " "), *cells])
    table(["", *by_split], rows)


@contextmanager
def watching() -> Iterator[Watcher]:
    """Notes and one progress bar, on stderr. So is anything that a library prints meanwhile."""
    with progress_bar() as progress, redirect_stdout(sys.stderr):
        task = progress.add_task("Starting", total=None)

        class Terminal(Watcher):
            def note(self, text: str) -> None:
                inform(text)

            def stage(self, description: str, total: int) -> Callable[..., None]:
                progress.reset(task, description=description, total=total)
                return lambda count=1: progress.advance(task, count)

        yield Terminal()
