"""`vit check`: mark the exercises."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vit.cli.options import Json
from vit.cli.output import inform, say_lines

if TYPE_CHECKING:
    from vit.course.checking import State
    from vit.course.kernels.puzzle import Puzzle

SCORE_HELP = "Also count each Triton puzzle's bytes, products and registers. No GPU is needed."
PICTURE_HELP = "Also draw a Triton puzzle's loads and stores, into this .png."


def check(
    lesson: Annotated[
        str | None,
        typer.Argument(help="A lesson's number, an exercise's name, or my_vit. The default is all."),
    ] = None,
    solutions: Annotated[bool, typer.Option("--solutions", help="Check the solutions instead.")] = False,
    take: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Put this one solution into your file, and keep your attempt."),
    ] = None,
    score: Annotated[bool, typer.Option("--score", help=SCORE_HELP)] = False,
    picture: Annotated[Path | None, typer.Option(metavar="FILE", help=PICTURE_HELP)] = None,
    as_json: Json = False,
) -> None:
    """Check your answers in tutorials/exercises.

    The exit status is 1 until all that can run are right.

    \b
    Examples:
      vit check 3
      vit check 18 --score
    """
    from vit.course import checking, learner, tutorials_folder

    if take is not None:
        if lesson or solutions or score or picture or as_json:
            raise ValueError(f"--take goes alone: vit check --take {take}")
        say_lines(learner.take_solution(take).splitlines())
        return

    puzzles = _puzzles_of(lesson, "score" if score else "picture") if score or picture else []
    if picture:
        picture = _free_png(picture)

    with redirect_stdout(sys.stderr):  # for what the learner prints while debugging
        outcomes = list(
            checking.check(tutorials_folder() / ("solutions" if solutions else "exercises"), lesson)
        )
    states = {outcome.exercise: outcome.state for outcome in outcomes}
    marked = [(puzzle, states[f"{puzzle.file}.{puzzle.name}"]) for puzzle in puzzles]
    rows: dict[str, dict[str, Any]] = {
        outcome.exercise: {
            "exercise": outcome.exercise,
            "passed": outcome.state == "ok",
            "message": outcome.message,
        }
        for outcome in outcomes
    }
    if not as_json:
        say_lines([*checking.report(outcomes), checking.tally(outcomes)])

    for puzzle, state in marked if score else []:
        from vit.course.inspecting import scores

        with redirect_stdout(sys.stderr):
            counted = scores.measure_solution(puzzle) if solutions else scores.measure_file(puzzle, state)
        rows[f"{puzzle.file}.{puzzle.name}"]["score"] = counted
        if not as_json:
            say_lines(["", *scores.table(counted)])
    if as_json:
        print(json.dumps(list(rows.values())))
    if picture and marked:
        _draw(marked, solutions, picture)
    if {"wrong", "to do"} & set(states.values()):
        raise typer.Exit(1)


def _puzzles_of(lesson: str | None, wish: str) -> list["Puzzle"]:
    from vit.course import checking
    from vit.course.inspecting import NEEDS_TRITON
    from vit.course.kernels.puzzle import Puzzle
    from vit_kernels.backends import HAS_TRITON

    puzzles = [task for task in checking.select(lesson) if isinstance(task, Puzzle)]
    if not puzzles:
        lessons = ", ".join(dict.fromkeys(str(puzzle.lesson) for puzzle in checking.PUZZLES))
        raise ValueError(f"--{wish} is for the Triton puzzles, which are in lessons {lessons}")
    if not HAS_TRITON:
        inform(NEEDS_TRITON.format(wish))
        return []
    return puzzles


def _free_png(name: Path) -> Path:
    from vit.files import destination, require_replaceable

    path = destination(name)
    if path.suffix.lower() != ".png":
        raise ValueError(f"the picture is a PNG, so its name must end in .png: {name} does not")
    require_replaceable(path)
    return path


def _draw(marked: list[tuple["Puzzle", "State"]], solutions: bool, path: Path) -> None:
    """Of several puzzles, the one being worked on: the first that is wrong, or else the last that is right."""
    from matplotlib.figure import Figure

    from vit.course.inspecting import drawing, pictures
    from vit.files import save_figure

    wrong = [puzzle for puzzle, state in marked if state == "wrong"]
    right = [puzzle for puzzle, state in marked if state == "ok"]
    puzzle = [*wrong, *reversed(right), marked[0][0]][0]
    with redirect_stdout(sys.stderr):
        scene = pictures.of_solution(puzzle) if solutions else pictures.of_puzzle(puzzle.name)
    figure = Figure()
    drawing.draw(figure, scene)
    save_figure(path, figure)
    inform(f"Saved {path}. {scene.title}.")
    if len(marked) > 1:
        inform(f"To choose the puzzle, name it: vit check {marked[0][0].name} --picture {path}")
