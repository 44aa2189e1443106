"""The `vit` command. Each subcommand imports PyTorch only when it runs, so that --help is instant."""

import io
import sys
import warnings
from typing import Annotated

import typer

from vit.cli import (
    audit,
    bench,
    check,
    course,
    crossval,
    demo,
    embed,
    evaluate,
    explain,
    export,
    predict,
    prune,
    shapes,
    similar,
    train,
)
from vit.cli.helping import App, Group
from vit.cli.importing import import_users_code
from vit.cli.output import FREE_THE_GPU, complain, if_gpu_is_full, if_memory_is_full, inform, say

HELP = """A Vision Transformer from scratch, with fused attention in Triton.

\b
Examples:
  vit predict photo.jpg
  vit train pets/ --out runs/pets
  vit predict new/ --model runs/pets --out results.csv
  vit train --help
"""

app = App(
    cls=Group,
    help=HELP,
    context_settings={"help_option_names": ["-h", "--help"]},
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo.demo)
app.command()(shapes.shapes)
app.command()(bench.bench)
app.command()(predict.predict)
app.command()(embed.embed)
app.command()(similar.similar)
app.command()(explain.explain)
app.command()(train.train)
app.command()(evaluate.evaluate)
app.command()(crossval.crossval)
app.command()(audit.audit)
app.command()(prune.prune)
app.command()(export.export)
app.command()(course.course)
app.command()(check.check)

IMPORT_HELP = "A .py file or a module to import first, such as one that calls vit.register. May be repeated."
# Other training programs have these options.
SETTING_FOR = {
    "--lr": "learning_rate",
    "--learning-rate": "learning_rate",
    "--batch-size": "batch_size",
    "--weight-decay": "weight_decay",
    "--img-size": "image_size",
    "--image-size": "image_size",
}


def show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        say(f"vit-from-scratch {version('vit-from-scratch')}, with torch {version('torch')}")
        raise typer.Exit


@app.callback()
def before_any_command(
    imports: Annotated[
        list[str] | None, typer.Option("--import", metavar="FILE.py", help=IMPORT_HELP)
    ] = None,
    version: Annotated[
        bool,
        typer.Option("--version", callback=show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    for name in imports or []:
        import_users_code(name)


def _explained(error: typer.TyperException) -> str:
    option = getattr(error, "option_name", None)
    if option == "--import":
        return "--import comes before the command: vit --import FILE.py COMMAND"
    context = getattr(error, "ctx", None)
    if option in SETTING_FOR and context and context.command.name in ("train", "crossval"):
        return f"there is no option {option}: write --set {SETTING_FOR[option]}=VALUE"
    return error.format_message()


def main() -> None:
    """Bad input ends in one line and a non-zero status. Anything else is a bug, and keeps its traceback."""
    warnings.showwarning = lambda message, *_: complain(str(message), kind="warning")
    warnings.filterwarnings("ignore", module="PIL")  # a bad image is reported by name
    if isinstance(sys.stdout, io.TextIOWrapper):  # a redirected stdout on Windows cannot hold every letter
        sys.stdout.reconfigure(errors="backslashreplace")
    # On Windows the shell leaves *.jpg as it is, and typer expands it only if it reads sys.argv itself.
    arguments = None if sys.argv[1:] else ["--help"]
    try:
        with if_gpu_is_full(FREE_THE_GPU), if_memory_is_full():
            sys.exit(app(arguments, prog_name="vit", standalone_mode=False) or 0)
    except typer.TyperException as error:  # a mistake on the command line
        complain(_explained(error))
        sys.exit(2)
    except (ValueError, OSError) as error:
        for problem in getattr(error, "problems", []):  # a data set's bad files, one on each line
            inform(problem)
        complain(getattr(error, "summary", str(error)))
        sys.exit(1)
