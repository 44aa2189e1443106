"""`make bench`: the speed benchmarks that need no data, on a GPU or a CPU, for at most eight minutes."""

from pathlib import Path

import typer

from benchmarks import schedule
from benchmarks.report import plain_errors


def main(
    out: schedule.Out = Path("runs/bench"), minutes: schedule.Minutes = 8, again: schedule.Again = False
) -> None:
    with plain_errors():
        schedule.run(schedule.BENCHMARKS, out, minutes, again)


if __name__ == "__main__":
    typer.run(main)
