"""Every command in the manual is one that its program accepts, including those too large to run here."""

import re
import shutil
import subprocess
from importlib import import_module

import pytest
import typer

from tests.docs.examples import PAGES, ROOT, Example, examples
from vit.cli import app
from vit.registry import TASKS

COMMANDS = {example for page in PAGES for example in examples(page) if not example.is_python}
NOT_OURS = ("python -m venv", ".venv", "pip install", "pytest")


def parse(program, arguments):
    """Raises for an unknown command or option, a missing argument or a value of the wrong type."""
    command = typer.main.get_command(program)
    if hasattr(command, "commands"):
        if arguments[0] == "--import":  # It comes before the command.
            command.make_context("program", list(arguments[:3]))
            arguments = arguments[2:]
        name, *arguments = arguments
        command = command.commands[name]
    command.make_context("command", list(arguments))


def parse_module(name, arguments):
    if name == "vit":
        return parse(app, arguments)
    if name == "tests.pretend":
        _, module, *arguments = arguments[arguments.index("-m") :]
        return parse_module(module, arguments)
    if name in ("benchmarks.registers", "benchmarks.launch_cost"):
        pytest.importorskip("triton")

    module = import_module(name)
    program = getattr(module, "app", None)
    if program is None:
        program = typer.Typer()
        program.command()(module.main)
    return parse(program, arguments)


def check(example):
    program, *arguments = example.words()
    if program == "vit":
        parse(app, arguments)
    elif program in ("python", "torchrun"):
        _, module, *arguments = arguments[arguments.index("-m") :]
        parse_module(module, arguments)
    else:
        assert program == "make", f"no test knows the program {program}"
        if not shutil.which("make"):
            pytest.skip("needs make")
        subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True, capture_output=True)


@pytest.mark.parametrize(
    "example",
    sorted(example for example in COMMANDS if not example.text.startswith(NOT_OURS)),
    ids=lambda example: " ".join(example.words())[:50],
)
def test_the_command_parses(example):
    check(example)


@pytest.mark.parametrize("task", TASKS)
def test_the_readme_gives_each_task_a_picture_a_page_and_a_command(task):
    picture = f"tutorials/figures/task-{task}.svg"
    lines = (ROOT / "README.md").read_text(encoding="utf-8").splitlines()
    (row,) = [line for line in lines if picture in line]
    page, command = re.search(r"\]\((.+?)\).*`(.+)`", row).groups()
    assert f"](../{picture})" in (ROOT / page).read_text(encoding="utf-8")
    check(Example(command, is_python=False))


@pytest.mark.parametrize(
    "text",
    [
        "vit teach digits",
        "vit train digits --out run --epocs 3",
        "vit predict photo.jpg --top-k five",
        "torchrun --nproc-per-node 4 -m vit train DATA",
        "python -m benchmarks.recipe",
    ],
)
def test_a_wrong_command_does_not(text):
    with pytest.raises((KeyError, typer.TyperException)):
        check(Example(text, is_python=False))
