import re
import shutil
from pathlib import Path

import pytest

import vit
from vit.checkpoints import DownloadError

TUTORIALS = Path(__file__).parents[2] / "tutorials"
LESSONS = sorted(TUTORIALS.glob("[0-9][0-9]_*.py"))
each_lesson = pytest.mark.parametrize("script", LESSONS, ids=lambda path: path.stem)


def run_lesson(run_python, script, without=()):
    code = f"import runpy; runpy.run_path({str(script)!r}, run_name='__main__')"
    return run_python(code, without, VIT_SHORT_LESSONS="1", MPLBACKEND="agg")


# Each lesson takes a process of its own, so the quick tests run one on the model and one on the kernel.
QUICK = {"01_patches", "10_first_kernel"}


@pytest.mark.parametrize(
    "script",
    [
        pytest.param(path, id=path.stem, marks=[] if path.stem in QUICK else pytest.mark.slow)
        for path in LESSONS
    ],
)
def test_the_lesson_runs_as_plain_python_to_its_last_check(script, run_python):
    source = script.read_text(encoding="utf-8")
    if "PRETRAINED" in source:
        try:
            vit.load("google/vit-base-patch16-224")
        except DownloadError:
            pytest.skip("the hub does not answer")
    last_words = re.findall(r'^print\("(.*)"\)$', source, re.MULTILINE)[-1]
    assert run_lesson(run_python, script).splitlines()[-1] == last_words


@pytest.mark.slow
@pytest.mark.parametrize("script", LESSONS[9:12], ids=lambda path: path.stem)
def test_the_kernel_lessons_finish_without_triton(script, run_python):
    assert "the library's" in run_lesson(run_python, script, without=["triton"]).splitlines()[-1]


@pytest.mark.slow
@pytest.mark.triton
def test_the_last_lesson_trains_with_the_learners_kernels(run_python, tmp_path, monkeypatch):
    shutil.copytree(TUTORIALS / "solutions", tmp_path / "tutorials/exercises")
    shutil.copytree(TUTORIALS.parent / "benchmarks/results", tmp_path / "benchmarks/results")
    monkeypatch.chdir(tmp_path)
    assert run_lesson(run_python, TUTORIALS / "12_backward.py").count("Using your ") == 2


@each_lesson
def test_the_notebook_is_current(script):
    jupytext = pytest.importorskip("jupytext")
    notebook = jupytext.read(script.with_suffix(".ipynb"))
    cells = [
        [(cell.cell_type, cell.source) for cell in each.cells] for each in (notebook, jupytext.read(script))
    ]
    assert cells[0] == cells[1], "run `make lessons`"

    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert any("image/jpeg" in output.get("data", {}) for cell in code for output in cell.outputs)


@each_lesson
def test_the_files_that_a_lesson_names_exist(script):
    for name in re.findall(r"`([\w/]+/\w+\.(?:py|md))`", script.read_text(encoding="utf-8")):
        assert (TUTORIALS / name).exists() or (TUTORIALS.parent / name).exists(), name
