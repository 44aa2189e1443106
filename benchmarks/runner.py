"""Running cases against the clock, so that a run which is cut short has the most valuable results."""

import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from math import inf
from pathlib import Path

from benchmarks.cases import Case
from benchmarks.progress import Progress
from benchmarks.worker import Call, CallError, Worker
from vit.cli.output import inform

Stages = dict[str, Callable[[Progress], list[Case]]]  # A stage's cases may depend on earlier results.
Turn = tuple[str, float]  # a stage, and the seconds after which it starts no more cases
FEWEST_WARM_UPS = 8  # Fewer than this compile sooner than new processes start.


@dataclass
class Runner:
    stages: Stages
    progress: Progress
    folder: Path
    deadline: float  # by time.monotonic
    processes: int = os.cpu_count() or 1  # how many may compile at once
    prepare: Call | None = None  # see Worker

    def run(self, turns: Sequence[Turn]) -> None:
        """Take the turns in order. Then finish every stage, and last retry what failed in earlier runs."""
        failed_before = {stage: set(self.progress.failures.get(stage, ())) for stage in self.stages}
        with closing(Worker(self.prepare)) as worker:
            for stage, seconds in [*turns, *((stage, inf) for stage in self.stages)]:
                self._take_turn(worker, stage, self.untried(stage), seconds)
            for stage, names in failed_before.items():
                cases = [case for case in self.stages[stage](self.progress) if case.name in names]
                self._take_turn(worker, stage, cases, inf)

    def untried(self, stage: str) -> list[Case]:
        tried = {*self.progress.rows.get(stage, ()), *self.progress.failures.get(stage, ())}
        return [case for case in self.stages[stage](self.progress) if case.name not in tried]

    def _take_turn(self, worker: Worker, stage: str, cases: list[Case], seconds: float) -> None:
        end = min(time.monotonic() + seconds, self.deadline)
        self._warm_up(stage, cases, end)
        for case in cases:
            if time.monotonic() >= end:
                return
            self._run_case(worker, stage, case)

    def _run_case(self, worker: Worker, stage: str, case: Case) -> None:
        seconds_left = self.deadline - time.monotonic()
        inform(f"[{seconds_left:3.0f} s left] {stage}: {case.name}")
        try:
            self.progress.record(stage, case.name, worker.call(case.run, min(case.limit, seconds_left)))
        except (CallError, TimeoutError) as error:
            if isinstance(error, TimeoutError) and seconds_left < case.limit:
                return  # The deadline is not this case's fault, so the next run begins it again.
            inform(f"Failed: {str(error).splitlines()[-1]}")
            self.progress.record_failure(stage, case.name, str(error))
        self.progress.save(self.folder)

    def _warm_up(self, stage: str, cases: list[Case], end: float) -> None:
        """Compile on all cores, into Triton's cache on the disk. Nothing is timed meanwhile."""
        waiting = deque(case for case in cases if case.warm_up)
        now = time.monotonic()
        if len(waiting) < FEWEST_WARM_UPS or self.processes == 1 or now >= end:
            return
        inform(f"{stage}: compiling for {len(waiting)} cases in {self.processes} processes")
        stop = now + (end - now) * 2 / 3  # The rest of the turn is for measuring.

        def work() -> None:
            with closing(Worker(self.prepare)) as worker, suppress(IndexError):  # when none is waiting
                while (seconds_left := stop - time.monotonic()) > 0:
                    case = waiting.popleft()
                    assert case.warm_up
                    with suppress(CallError, TimeoutError):  # The case itself will meet it, and report it.
                        worker.call(case.warm_up, min(case.limit, seconds_left))

        with ThreadPoolExecutor(self.processes) as threads:
            try:
                for thread in [threads.submit(work) for _ in range(self.processes)]:
                    thread.result()
            finally:
                waiting.clear()  # so that Ctrl-C does not wait for them all
