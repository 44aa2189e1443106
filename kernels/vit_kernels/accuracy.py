"""The error rule that the tests, the benchmarks and the demo all hold a backend to.

A fixed tolerance is either too tight for bf16 or loose enough to pass a missing key mask. So the
yardstick is PyTorch itself: measured against float64, a backend may be twice as wrong as the
reference is in the same dtype (three times for gradients), plus a floor for rounding.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

Function = Callable[..., Tensor]


class Error(NamedTuple):
    """The largest absolute error in one tensor, and how large it may be."""

    found: float
    allowed: float

    @property
    def ok(self) -> bool:
        return self.found <= self.allowed  # False for NaN


def output_and_gradients(function: Function, inputs: list[Tensor], grad_out: Tensor) -> list[Tensor]:
    leaves = [x.detach().requires_grad_() for x in inputs]
    out = function(*leaves)
    return [out.detach(), *torch.autograd.grad(out, leaves, grad_out)]


def errors(candidate: Function, reference: Function, inputs: list[Tensor], grad_out: Tensor) -> list[Error]:
    """The candidate's error in the output, then in the gradient of each input. The first holds Q."""
    exact = output_and_gradients(reference, [x.double() for x in inputs], grad_out.double())
    rounded = output_and_gradients(reference, inputs, grad_out)
    results = output_and_gradients(candidate, inputs, grad_out)

    # dP - δ can cancel to nothing and leave only its rounding, which Q or K then multiplies.
    # So the size of what a gradient sums cannot be read from that gradient alone.
    gradient_summands = max(map(_largest, exact[1:])) * max(1.0, _largest(inputs[0]))

    report = []
    for index, (result, pytorch, truth) in enumerate(zip(results, rounded, exact)):
        if (result.shape, result.dtype) != (pytorch.shape, pytorch.dtype):
            raise ValueError(f"expected {pytorch.dtype} {pytorch.shape}, got {result.dtype} {result.shape}")
        # The floor is one rounding of the result, plus a few of the fp32 sums behind it.
        factor, summands = (2, _largest(truth)) if index == 0 else (3, gradient_summands)
        floor = (
            torch.finfo(result.dtype).eps * _largest(truth) + 4 * torch.finfo(torch.float32).eps * summands
        )
        report.append(Error(_largest(result - truth), factor * _largest(pytorch - truth) + floor))
    return report


def _largest(x: Tensor) -> float:
    return x.abs().max().item() if x.numel() else 0.0
