"""The runner, with cases that go wrong in every way."""

import sys
import time
from functools import partial
from pathlib import Path

import pytest
import torch
from filelock import FileLock

from benchmarks import progress as saved
from benchmarks.cases import Case, run_here
from benchmarks.progress import read_progress, resume
from benchmarks.runner import Runner
from tests.bench import faults

MACHINE = {"gpu": "one card", "cpu": "any", "cores": 2, "versions": {"torch": "2.11"}}
FOLDER = Path()  # Each test has its own working directory.


def good(name):
    return Case(name, faults.succeed)


def run(stages, turns=(), seconds=600):
    """As `make gpu` would, from what is saved in FOLDER. Returns what is saved afterwards."""
    progress = resume(FOLDER, MACHINE)
    progress.save(FOLDER)
    listed = {name: lambda _, cases=cases: cases for name, cases in stages.items()}
    Runner(listed, progress, FOLDER, time.monotonic() + seconds, processes=2).run(turns)
    return read_progress(FOLDER)


@pytest.mark.parametrize(
    "bad, cause",
    [
        (Case("bad", faults.spoil), "illegal memory access"),
        (Case("bad", faults.crash), "the process died"),
        (Case("bad", faults.hang, limit=0.1), "no result after"),
    ],
)
def test_the_cases_after_a_bad_one_get_a_new_process(bad, cause):
    progress = run({"stage": [good("a"), good("b"), bad, good("c")]})
    a, b, c = progress.rows_of("stage")
    assert a == b != c
    assert cause in progress.failures["stage"]["bad"].splitlines()[-1]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no process groups")
def test_what_a_failed_case_started_is_ended_too(tmp_path):
    lock = str(tmp_path / "lock")
    progress = run({"stage": [Case("bad", partial(faults.leave_a_child, lock))]})
    assert "failed with a child" in progress.failures["stage"]["bad"]
    with FileLock(lock, timeout=30) as held:
        assert held.is_locked


def test_the_deadline_is_no_failure_and_the_next_run_goes_on():
    first = run({"stage": [good("a")]})
    cut = run({"stage": [good("a"), Case("b", faults.hang), good("c")]}, seconds=0.2)
    assert cut == first and not cut.failures
    last = run({"stage": [Case("a", faults.crash), good("b"), good("c")]})
    assert list(last.rows["stage"]) == ["a", "b", "c"] and last.rows["stage"]["a"] == first.rows["stage"]["a"]


def test_each_case_is_saved_before_the_next_begins():
    on_the_disk = []

    def later_cases(_):
        on_the_disk.append(list(read_progress(FOLDER).rows["first"]))
        raise KeyboardInterrupt

    stages = {"first": lambda _: [good("a")], "later": later_cases}
    with pytest.raises(KeyboardInterrupt):
        Runner(stages, resume(FOLDER, MACHINE), FOLDER, time.monotonic() + 600).run([])
    assert on_the_disk == [["a"]]


def test_a_failure_is_tried_again_by_the_next_run_after_all_else(tmp_path):
    flaky = Case("flaky", partial(faults.fail_once, tmp_path / "marker"))
    assert not run({"stage": [flaky]}).rows
    progress = run({"stage": [flaky, good("new")]})
    assert list(progress.rows["stage"]) == ["new", "flaky"] and not progress.failures["stage"]


def test_a_stage_whose_turn_is_over_gives_way_and_is_finished_later():
    progress = run({"long": [good("a")], "short": [good("b")]}, turns=[("long", 0), ("short", 600)])
    assert list(progress.rows) == ["short", "long"]


def test_all_warm_ups_come_first_in_other_processes_and_may_fail(tmp_path):
    (folder := tmp_path / "compiled").mkdir()
    look = partial(faults.list_folder, folder)
    cases = [Case(str(n), look, warm_up=partial(faults.write, folder / str(n))) for n in range(8)]
    progress = run({"stage": [Case("first", look, warm_up=faults.crash), *cases, good("last")]})
    assert progress.rows["stage"]["first"]["names"] == list("01234567") and not progress.failures
    compilers = {int(path.read_text()) for path in folder.iterdir()}
    assert progress.rows["stage"]["last"]["process"] not in compilers


@pytest.mark.parametrize("change", [{"gpu": "another card"}, {"versions": {"torch": "2.14"}}, "kernel"])
def test_progress_does_not_survive_a_change_of_card_library_or_kernel(change, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(saved, "SOURCES", [tmp_path])
    (tmp_path / "kernel.py").write_text("TILE = 64")
    progress = resume(FOLDER, MACHINE)
    progress.record("stage", "a", {"us": 1})
    progress.save(FOLDER)
    assert resume(FOLDER, MACHINE | {"cpu": "another host"}) == progress

    if change == "kernel":
        (tmp_path / "kernel.py").write_text("TILE = 32")
    assert not resume(FOLDER, MACHINE if change == "kernel" else MACHINE | change).rows
    assert "starts anew" in capsys.readouterr().err


def test_the_fingerprint_covers_the_real_kernels():
    assert any((folder / "fused/tuning.py").exists() for folder in saved.SOURCES)


@pytest.mark.parametrize("text", ["", "[1]", '{"other": 1}'])
def test_someone_elses_file_is_not_overwritten(text):
    Path("progress.json").write_text(text)
    with pytest.raises(ValueError, match="not a file of progress"):
        resume(FOLDER, MACHINE)


def test_a_benchmark_run_by_itself_goes_on_after_running_out_of_memory(capsys):
    def too_large():
        raise torch.OutOfMemoryError

    assert len(run_here([good("a"), Case("large", too_large), good("b")])) == 2
    assert "want of memory: large" in capsys.readouterr().err
