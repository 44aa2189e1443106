import re
import shlex
from importlib.metadata import version

import pytest
import typer

from tests.docs.test_commands_parse import parse
from vit.cli import app

GROUP = typer.main.get_command(app)
EACH_COMMAND = pytest.mark.parametrize("name", GROUP.commands)


@EACH_COMMAND
def test_every_option_and_argument_has_help(name):
    assert [each.name for each in GROUP.commands[name].params if not each.help] == []


@EACH_COMMAND
def test_every_command_shows_an_example_that_parses(name):
    examples = re.findall(rf"^ *(?:Example: )?vit ({name}\b.*)", GROUP.commands[name].help, re.MULTILINE)
    assert examples
    for example in examples:
        parse(app, shlex.split(example))


def test_help_is_whole_and_plain(run_vit):
    words = " ".join(run_vit("-h").out.split())
    assert "compare the kernel with the reference. shapes" in words and "... shapes" not in words
    text = run_vit("predict", "-h").out
    assert text.startswith("Usage: vit predict [OPTIONS] PATH...\n") and "list[" not in text
    assert text == run_vit("predict", "--help").out


def test_version(run_vit):
    run = run_vit("--version")
    assert run.status == 0 and run.out.startswith(f"vit-from-scratch {version('vit-from-scratch')}")
