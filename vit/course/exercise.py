"""One exercise: how to call the learner's function, what it should return, and how it usually goes wrong."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch


@dataclass(frozen=True)
class Exercise:
    file: str  # in tutorials/exercises, without .py
    name: str  # the function in it
    cases: Callable[[], list[tuple]]  # arguments
    answer: Callable[..., Any]  # from PyTorch or the library, so that the solutions are checked too
    mistakes: dict[str, Callable[..., Any]] = field(default_factory=dict)  # hint -> what that mistake returns
    call: Callable[..., Any] = lambda function, *arguments: function(*arguments)
    if_not_finite: str = "Look for a division by zero, or the exponential of a large number."

    def judge(self, function: Callable[..., Any]) -> str | None:
        """What is wrong with `function`, or None. Every call gets its own arguments, so none can spoil them."""
        for index in range(len(self.cases())):
            found = self.call(function, *self._case(index))
            if problem := difference(found, self.answer(*self._case(index))):
                for hint, mistake in self.mistakes.items():
                    if not difference(found, mistake(*self._case(index))):
                        return f"{problem}. {hint}"
                return f"{problem}. {self.if_not_finite}" if "NaN" in problem else f"{problem}."
        return None

    def _case(self, index: int) -> tuple:
        torch.manual_seed(0)
        return self.cases()[index]


def difference(found: Any, expected: Any) -> str | None:
    if found is None:
        return "It returned None: is a `return` missing?"
    if isinstance(expected, tuple):
        if not isinstance(found, tuple | list) or len(found) != len(expected):
            return f"Expected a tuple of {len(expected)} results"
        problems = (
            f"Result {n}: {p}" for n, pair in enumerate(zip(found, expected), 1) if (p := difference(*pair))
        )
        return next(problems, None)
    if not isinstance(found, torch.Tensor | int | float):
        return f"Expected a tensor or a number, got a {type(found).__name__}"

    found, expected = (torch.as_tensor(x, dtype=torch.float64).detach() for x in (found, expected))
    if found.shape != expected.shape:
        return f"Expected shape {tuple(expected.shape)}, got {tuple(found.shape)}"
    if not found.isfinite().all():
        return f"The shape {tuple(found.shape)} is right, but it holds NaN or infinity"
    error = (found - expected).abs().max()
    if error <= 5e-5 * expected.abs().max():
        return None
    if found.ndim == 0:
        return f"Expected {expected:.6g}, got {found:.6g}"
    return f"The shape {tuple(found.shape)} is right, but values are off by up to {error:.2g}"
