import re
import shutil
from pathlib import Path

import jupytext
import nbformat
import pytest

import vit
from tests.forking import run_forked
from vit.checkpoints import DownloadError
from vit.course import notebooks
from vit.course.links import linked_paths

TUTORIALS = Path(__file__).parents[2] / "tutorials"
LESSONS = notebooks.lesson_scripts(TUTORIALS)
WITH_TRITON = [script for script in LESSONS if "if HAS_TRITON" in script.read_text(encoding="utf-8")]
each_lesson = pytest.mark.parametrize("script", LESSONS, ids=lambda path: path.stem)


def skip_without_its_checkpoints(script):
    source = script.read_text(encoding="utf-8")
    checkpoints = re.findall(r'vit.load\("(\S+/\S+)"\)', source)
    if "PRETRAINED" in source:
        checkpoints.append("google/vit-base-patch16-224")
    for checkpoint in checkpoints:
        try:
            vit.load(checkpoint)
        except DownloadError:
            pytest.skip("the hub does not answer")


SETTINGS = {"VIT_SHORT_LESSONS": "1", "MPLBACKEND": "agg"}


def code_to_run(script):
    skip_without_its_checkpoints(script)
    return f"import runpy; runpy.run_path({str(script)!r}, run_name='__main__')"


def run_lesson(script):
    # matplotlib has read MPLBACKEND before the fork.
    (done,) = run_forked(f"import matplotlib; matplotlib.use('agg')\n{code_to_run(script)}", [SETTINGS])
    assert done.returncode == 0, done.stderr
    return done.stdout


def last_check(script):
    """What the lesson prints once its last check has passed. Only the marks of "Your turn" may follow."""
    return re.findall(r'^print\("(.*)"\)$', script.read_text(encoding="utf-8"), re.MULTILINE)[-1]


@pytest.mark.slow
def test_a_lesson_runs_in_a_fresh_python(run_python):
    script = TUTORIALS / "18_first_kernel.py"  # It needs no download.
    assert last_check(script) in run_python(code_to_run(script), **SETTINGS).splitlines()


@pytest.mark.slow
@each_lesson
def test_the_lesson_runs_as_plain_python_to_its_last_check(script):
    assert last_check(script) in run_lesson(script).splitlines()


@pytest.mark.slow
@pytest.mark.parametrize("script", WITH_TRITON, ids=lambda path: path.stem)
def test_the_kernel_lessons_finish_without_triton(script, run_python):
    assert last_check(script) in run_python(code_to_run(script), ["triton"], **SETTINGS).splitlines()


@pytest.mark.slow
@pytest.mark.triton
def test_the_capstone_runs_the_learners_kernel_in_the_learners_model(my_vit):
    shutil.copytree(TUTORIALS.parent / "benchmarks/results", "benchmarks/results")
    printed = run_lesson(TUTORIALS / "26_capstone.py")
    assert "Using your FlashAttention." in printed and "Using your ViT." in printed
    assert "Using the solution's" not in printed


@each_lesson
def test_the_notebook_is_current(script):
    notebook = nbformat.read(script.with_suffix(".ipynb"), as_version=4)
    cells = [
        [(cell.cell_type, cell.source) for cell in each.cells] for each in (notebook, notebooks.read(script))
    ]
    assert cells[0] == cells[1], "run `make lessons`"

    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    kinds = {kind for cell in code for output in cell.outputs for kind in output.get("data", {})}
    assert any(kind.startswith("image/") for kind in kinds)


@each_lesson
def test_the_files_that_a_lesson_names_exist(script):
    for name in re.findall(r"`([\w/]+/\w+\.(?:py|md))`", script.read_text(encoding="utf-8")):
        assert (TUTORIALS / name).exists() or (TUTORIALS.parent / name).exists(), name


@each_lesson
def test_the_links_and_diagrams_of_a_lesson_exist(script):
    for cell in jupytext.read(script).cells:
        if cell.cell_type == "markdown":
            for path in linked_paths(cell.source):
                assert (TUTORIALS / path).exists(), path
                assert TUTORIALS / path not in LESSONS, f"link to the notebook of {path}"
