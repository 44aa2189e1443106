"""A benchmark is a list of cases. Each gives one row of results, and can fail without the others."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch

from vit.cli.output import complain, inform

Row = dict[str, Any]


class Case(NamedTuple):
    """The runner sends the calls to another process, so they are `partial`s of a module's own functions."""

    name: str
    run: Callable[[], Row]
    warm_up: Callable[[], object] | None = None  # compiles its kernels, and may run beside others that do
    limit: float = 60  # After this many seconds it is taken to hang.


def run_here(cases: Iterable[Case]) -> list[Row]:
    """For a benchmark that is run by itself. A case that runs out of memory is left out."""
    rows = []
    for case in cases:
        inform(case.name)
        try:
            rows.append(case.run())
        except torch.OutOfMemoryError:
            complain(f"left out for want of memory: {case.name}", kind="warning")
    if not rows:
        raise SystemExit("error: no case fits in memory")
    return rows
