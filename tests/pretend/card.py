"""The cards, and what one notes while it is in use."""

import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

GIB = 2**30
HERE = Path(__file__).parent
ROOT = HERE.parent.parent

CARDS: dict[str, dict[str, Any]] = {
    "H100": {"name": "Pretend H100", "capability": (9, 0), "total_memory": 80 * GIB, "processors": 132},
    "T4": {"name": "Pretend T4", "capability": (7, 5), "total_memory": 15 * GIB, "processors": 40},
}


@dataclass
class Card:
    name: str
    capability: tuple[int, int]
    total_memory: int
    processors: int
    free_memory: int | None = None  # what other programs leave for us; by default all of it
    l2_cache: int = 4096  # far below a real one, so that a benchmark needs few inputs to overflow it
    count: int = 1  # how many of them torch.cuda reports
    built_for: tuple[str, ...] = ("sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120")  # PyTorch's code
    has_compiler: bool = True  # a C compiler, without which Triton cannot start
    interpret: bool = (
        True  # if False, "auto" computes with PyTorch, which is far quicker than the interpreter
    )

    syncs: Counter[str] = field(default_factory=Counter)  # "file:line" -> how often Python waited there
    launches: Counter[str] = field(default_factory=Counter)  # "module.kernel" -> how often it ran
    compiled: list[dict[str, Any]] = field(default_factory=list)  # the options of each torch.compile
    allocated: int = 0  # bytes
    peak: int = 0
    capturing: bool = False  # whether a CUDA graph is being recorded

    def room(self) -> int:
        """The bytes that can still be allocated."""
        return (self.total_memory if self.free_memory is None else self.free_memory) - self.allocated

    def sync(self) -> None:
        """Python waits here until the card has done all that it was given."""
        if self.capturing:
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
        self.syncs[_calling_line()] += 1


def _calling_line() -> str:
    """The innermost line that is neither a library's nor the pretend card's own."""
    frame = sys._getframe()
    while frame.f_back and _is_plumbing(Path(frame.f_code.co_filename)):
        frame = frame.f_back
    path = Path(frame.f_code.co_filename)
    shown = path.relative_to(ROOT) if path.is_relative_to(ROOT) else path
    return f"{shown.as_posix()}:{frame.f_lineno}"


def _is_plumbing(path: Path) -> bool:
    return path.parent == HERE or "site-packages" in path.parts
