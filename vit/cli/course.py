"""`vit course`: lay out the lessons and exercises in a folder."""

from pathlib import Path
from typing import Annotated

import typer

from vit.cli.output import say


def course(folder: Annotated[Path, typer.Argument(help="Where the course goes. It may exist.")]) -> None:
    """Lay out the lessons, exercises and solutions in a folder.

    It adds what is missing and replaces nothing.

    \b
    Example:
      vit course my-course
    """
    from vit.course.layout import lay_out

    added = lay_out(folder)
    say(f"Files added to {folder}: {len(added)}." if added else f"Nothing was missing from {folder}.")
    say(f"The lessons are in {folder / 'tutorials'}. Run `vit check` from there to mark your answers.")
    say(f"The library's source, which they refer to, is in {Path(__file__).parents[2]}.")
