"""What `make gpu` and `make bench` run, and in which order."""

import time
from math import inf
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import attention, depthwise, gpu_tests, lengths, segformer, sweep, tiles, whole_model
from benchmarks.progress import NAME, resume
from benchmarks.publish import publish, report
from benchmarks.report import DEVICE, RESULTS, is_pretend, processes
from benchmarks.runner import Runner, Stages
from benchmarks.worker import Call
from vit.benchmarking.machine import describe_machine
from vit.files import write_text

STAGES: Stages = {
    "tests": lambda _: gpu_tests.cases(),
    "tiles": lambda _: tiles.cases(wide=False),
    "attention": lambda _: attention.cases(),
    "lengths": lambda progress: lengths.cases(progress.rows_of("tiles")),
    "wide-tiles": lambda _: tiles.cases(wide=True),
    "depthwise": lambda _: depthwise.cases(),
    "whole-model": lambda _: whole_model.cases(),
    "sweep": lambda _: sweep.cases(),
    "segformer": lambda _: segformer.cases(),
}
BENCHMARKS = ["attention", "depthwise", "whole-model", "sweep", "segformer"]

# The most valuable first, each with the seconds after which it gives way. The tests stop themselves, so
# the first figures of attention come in the first run even if they and the search use all their time.
TURNS = [
    ("tests", inf),
    ("tiles", 150),
    ("attention", 50),
    ("lengths", 70),
    ("wide-tiles", 120),
    ("depthwise", 40),
    ("attention", 150),
    ("whole-model", 180),
]

Out = Annotated[Path, typer.Option(help="The folder for progress.json and report.md.")]
Minutes = Annotated[float, typer.Option(min=0, help="When to stop. The next run goes on from there.")]
Again = Annotated[bool, typer.Option("--again", help="Forget the progress, and start anew.")]


def run(
    names: list[str],
    out: Path,
    minutes: float,
    again: bool,
    results: Path = RESULTS,
    prepare: Call | None = None,
) -> None:
    """Run these stages, print the report and store the results. If a case failed, the exit status is 1."""
    deadline = time.monotonic() + 60 * minutes
    if unknown := [name for name in names if name not in STAGES]:
        raise ValueError(f"unknown stage {unknown[0]!r}: choose from {', '.join(STAGES)}")
    machine = describe_machine(DEVICE)
    if is_pretend(machine) and not prepare:
        raise ValueError("the workers would not have this pretend card: use python -m tests.bench.rehearsal")
    out.mkdir(parents=True, exist_ok=True)
    if again:
        (out / NAME).unlink(missing_ok=True)
    progress = resume(out, machine)
    progress.save(out)

    stages = {name: cases for name, cases in STAGES.items() if name in names}
    runner = Runner(stages, progress, out, deadline, processes(), prepare)
    runner.run([turn for turn in TURNS if turn[0] in names])

    left = [f"{len(cases)} of {name}" for name in stages if (cases := runner.untried(name))]
    if left:
        ending = f"Out of time. The next run goes on with the cases that are left: {', '.join(left)}."
    else:
        ending = "Every case has been run. `--again` starts anew."
    text = f"{report(progress)}\n{ending}\n"
    write_text(out / "report.md", text)
    print(text, flush=True)

    # Time on a GPU is scarce, so there a part is worth storing. On a CPU it would only replace a whole table.
    unfinished = [name for name in stages if runner.untried(name)]
    publish(progress, results, leave_out=[] if machine["gpu"] else unfinished)
    if any(progress.failures.get(name) for name in names):
        raise SystemExit(1)
