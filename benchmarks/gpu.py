"""`make gpu`: the GPU tests, a search over tile sizes and the benchmarks, for at most nine minutes."""

from pathlib import Path
from typing import Annotated

import typer

from benchmarks import schedule
from benchmarks.report import ON_GPU, plain_errors


def main(
    stages: Annotated[
        list[str] | None, typer.Argument(help=f"By default all: {', '.join(schedule.STAGES)}.")
    ] = None,
    out: schedule.Out = Path("runs/gpu"),
    minutes: schedule.Minutes = 9,
    again: schedule.Again = False,
) -> None:
    with plain_errors():
        if not ON_GPU:
            raise ValueError("there is no NVIDIA GPU to use here. `make bench` measures the CPU.")
        schedule.run(stages or list(schedule.STAGES), out, minutes, again)


if __name__ == "__main__":
    typer.run(main)
