"""Printing. Results go to stdout; progress and complaints go to stderr."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from time import monotonic
from typing import TYPE_CHECKING

import typer

from vit.text import plain
from vit.training.watcher import Watcher

if TYPE_CHECKING:
    from rich.progress import Progress

SECONDS_BETWEEN_LINES = 30  # of progress, where there is no terminal
FREE_THE_GPU = "close other programs that use it, or add --device cpu"
SMALLER_PIECES = (
    "train in more and smaller pieces, such as --set accumulate=8, "
    f"add --set gradient_checkpointing=true, {FREE_THE_GPU}"
)


def say(text: str = "") -> None:
    print(plain(text), flush=True)


def say_lines(lines: Iterable[str]) -> None:
    for line in lines:
        say(line)


def inform(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def complain(message: str, kind: str = "error") -> None:
    inform(f"{kind}: {message}")


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    """The first `text_columns` columns are aligned left, and the others right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=len(headings) > 6)
    for index, heading in enumerate(headings):
        grid.add_column(plain(heading), justify="left" if index < text_columns else "right", overflow="fold")
    for row in rows:
        grid.add_row(*map(plain, row))
    Console(markup=False, emoji=False, highlight=False).print(grid)


def progress_bar() -> "Progress":
    """Shown only on a terminal, and gone when the work is done."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True, soft_wrap=True, markup=False, emoji=False, highlight=False),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not sys.stderr.isatty(),
    )


@contextmanager
def watching() -> Iterator[Watcher]:
    """Notes and one progress bar, on stderr. So is anything that a library prints meanwhile."""
    with progress_bar() as progress, redirect_stdout(sys.stderr):
        task = progress.add_task("Starting", total=None)

        class Terminal(Watcher):
            def note(self, text: str) -> None:
                inform(text)

            def stage(self, description: str, total: int) -> Callable[..., None]:
                progress.reset(task, description=description, total=total)
                if progress.disable:
                    return _progress_in_lines(description, total)
                return lambda count=1: progress.advance(task, count)

        yield Terminal()


def _progress_in_lines(description: str, total: int) -> Callable[..., None]:
    """For a log file or a pipe, which cannot show a bar."""
    done = 0
    last_line = monotonic()

    def advance(count: int = 1) -> None:
        nonlocal done, last_line
        done += count
        if monotonic() - last_line >= SECONDS_BETWEEN_LINES:
            inform(f"{description}: {min(done, total):,} of {total:,}")
            last_line = monotonic()

    return advance


@contextmanager
def if_gpu_is_full(cure: str) -> Iterator[None]:
    """Running out of the GPU's memory is no bug, so it gets one line."""
    try:
        yield
    except RuntimeError as error:
        # PyTorch's allocator, CUDA itself and Apple's GPU each raise their own kind
        if "out of memory" not in str(error):
            raise
        raise ValueError(f"the GPU is out of memory: {cure}") from error


@contextmanager
def if_memory_is_full() -> Iterator[None]:
    """For what could not be foreseen: the system has refused to give the memory."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "DefaultCPUAllocator" not in str(error):
            raise
        raise ValueError("the computer is out of memory: choose smaller sizes") from error


@contextmanager
def resumable(unit: str) -> Iterator[None]:
    """After Ctrl-C, say how to go on."""
    try:
        yield
    except KeyboardInterrupt:
        inform(f"Stopped. Add --resume to the same command to continue from the last finished {unit}.")
        raise typer.Exit(130) from None
