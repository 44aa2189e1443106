"""Measuring one implementation of attention, for the demo and the benchmarks."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from vit_kernels.accuracy import Function, output_and_gradients
from vit_kernels.timing import copies_beyond_cache, device_seconds, wall_seconds


class Times(NamedTuple):
    """Seconds for one call. On a CPU there is only the wall clock."""

    wall: float
    device: float | None

    @property
    def best(self) -> float:
        """The clock to compare by."""
        return self.wall if self.device is None else self.device


def time_both_ways(function: Function, inputs: list[Tensor], grad_out: Tensor) -> tuple[Times, Times]:
    """The times of `function(*inputs)`: forward alone, then forward and backward."""
    forward = [partial(function, *inputs)]
    both = [partial(output_and_gradients, function, inputs, grad_out)]
    if grad_out.is_cuda:
        for _ in range(copies_beyond_cache(inputs[0]) - 1):
            copies = [x.clone() for x in inputs]
            forward.append(partial(function, *copies))
            both.append(partial(output_and_gradients, function, copies, grad_out.clone()))

    def measure(calls: list) -> Times:
        return Times(
            wall_seconds(calls[0], grad_out.device), device_seconds(calls) if grad_out.is_cuda else None
        )

    with torch.no_grad():
        forward_times = measure(forward)
    return forward_times, measure(both)
