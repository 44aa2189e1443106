"""Runs that a released version made must predict, score and resume as they did then."""

import json
import shutil
from pathlib import Path

import pytest

from tests.stored import make

FOLDER = Path(__file__).parent / "format_1"
ANSWERS = json.loads((FOLDER / "answers.json").read_text())
pytestmark = pytest.mark.parametrize("name", make.RUNS)


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FOLDER, tmp_path / "stored"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # The answers are a CPU's.
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)


def close_to(expected):
    """Processors differ in the order of their sums."""
    return pytest.approx(expected, abs=2e-5)


def test_it_predicts(name):
    assert make.predict(name) == close_to(ANSWERS[name]["predict"])


def test_it_is_scored_on_the_images_that_it_set_aside(name):
    assert make.evaluate(name) == close_to(ANSWERS[name]["evaluate"])


def test_it_resumes(name, no_plots):
    found, expected = make.resume(name), ANSWERS[name]["resume"]
    assert found["losses"] == close_to(expected["losses"])
    assert found["predictions"] == close_to(expected["predictions"])


def test_resuming_without_the_optimizers_state_would_be_noticed(name, no_plots, monkeypatch):
    monkeypatch.setattr("torch.optim.Optimizer.load_state_dict", lambda *_: None)
    assert make.resume(name)["losses"] != close_to(ANSWERS[name]["resume"]["losses"])
