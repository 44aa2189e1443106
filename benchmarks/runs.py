"""What the benchmarks of whole runs share: timing a command on the CPU, and storing each run as it ends."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from benchmarks.report import Results, result_path, save
from vit.benchmarking.machine import describe_machine

Row = dict[str, Any]

CPU = torch.device("cpu")
SEEDS = (0, 1, 2)
TRIAL_EPOCHS = 3
EPOCH_LINE = re.compile(r"epoch (\d+)/\d+:")


class Timing(NamedTuple):
    seconds: float  # by the clock, from the start of the process to its end
    cpu_seconds: float  # of all its threads
    reported: dict[int, float]  # an epoch's number -> the seconds by the clock at which its line was printed


def timed(arguments: Sequence[str], threads: int, variables: Mapping[str, str] | None = None) -> Timing:
    """Run Python with these arguments, and with no GPU in sight."""
    environment = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS"], str(threads))
    environment = {**os.environ, **environment, "CUDA_VISIBLE_DEVICES": "", **(variables or {})}
    command = [sys.executable, "-u", *arguments]
    lines, reported = [], {}
    began = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment
    ) as child:
        for line in child.stdout or ():
            lines.append(line.decode(errors="replace"))
            if match := EPOCH_LINE.search(lines[-1]):
                reported[int(match[1])] = time.perf_counter() - began
        _, status, usage = os.wait4(child.pid, 0)  # Unlike `wait`, this tells what the one child has used.
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise ChildProcessError(f"{' '.join(arguments)} failed:\n{''.join(lines[-20:])}")
    return Timing(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, reported)


def timed_training(data: str, options: Sequence[str], threads: int) -> tuple[Row, Row, Row]:
    """The command `vit train`, from its start to its pictures: its times, its metrics.json and its run.json."""
    with tempfile.TemporaryDirectory() as folder:
        timing = timed(["-m", "vit", "train", data, "--out", f"{folder}/run", *options], threads)
        report = json.loads(Path(folder, "run/metrics.json").read_text(encoding="utf-8"))
        plan = json.loads(Path(folder, "run/run.json").read_text(encoding="utf-8"))
    if "test" not in report:
        raise ValueError(f"{data} has no test split")
    durations = [epoch["seconds"] for epoch in report["history"]]
    times = {
        "recipe": report["recipe"],
        "threads": threads,
        "epochs": len(durations),
        "seconds": timing.seconds,
        "cpu_seconds": timing.cpu_seconds,
        "epoch_seconds": durations,
        "epoch_ends": epoch_ends(durations, timing.reported),
    }
    return times, report, plan


def epoch_ends(durations: Sequence[float], reported: Mapping[int, float]) -> list[float]:
    """A frozen run prints only some epochs. The others are counted back from the next, which is never too early."""
    ends = dict(reported)
    for number in range(len(durations) - 1, 0, -1):
        ends.setdefault(number, ends[number + 1] - durations[number])
    return [ends[number] for number in range(1, len(durations) + 1)]


def fitting_epochs(trial: Row, budget: float) -> int:
    """From a short run. Its first epoch is slow, and counts with what is done only once."""
    first, *_, last = trial["epoch_ends"]
    busy_share = trial["cpu_seconds"] / trial["seconds"]
    each = busy_share * (last - first) / (trial["epochs"] - 1)
    return max(1, trial["epochs"] + round((budget - trial["cpu_seconds"]) / each))


def check_names(asked: Collection[str], known: Collection[str]) -> None:
    for name in asked:
        if name not in known:
            raise ValueError(f"unknown run {name!r}: choose from {', '.join(known)}")


class Store:
    """A file of results that grows by one run at a time. All its runs share one machine, and these `conditions`."""

    def __init__(self, question: str, folder: Path, **conditions: Any) -> None:
        self.question = question
        self.folder = folder
        self.machine = describe_machine(CPU)
        self.conditions = {"machine": self.machine, **conditions}
        self.read()  # A file that cannot be added to is refused before any work.

    def read(self) -> Results:
        path = result_path(self.question, self.folder, self.machine)
        stored = json.loads(path.read_text(encoding="utf-8")) if path.exists() else self.conditions
        for name, value in self.conditions.items():
            if stored[name] != value:
                raise ValueError(f"{path} was measured with another {name}: remove it, or give another --out")
        return {"results": {}, **stored}

    def add(self, name: str, row: Row, section: str = "results") -> None:
        """A run replaces an earlier one of its name."""
        stored = self.read()
        stored.setdefault(section, {})[name] = row
        save(self.question, stored, self.folder, self.machine)
