"""The time and the memory that one implementation of an operation takes."""

import os
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from vit_kernels.accuracy import Function, output_and_gradients
from vit_kernels.timing import Call, copies_beyond_cache, device_seconds, wall_seconds


class Times(NamedTuple):
    """Seconds for one call. On a CPU there is only the wall clock."""

    wall: float
    device: float | None

    @property
    def best(self) -> float:
        """The clock to compare by."""
        return self.wall if self.device is None else self.device


def both_ways(function: Function, inputs: list[Tensor], grad_out: Tensor) -> tuple[list[Call], list[Call]]:
    """Calls of `function(*inputs)`: forward alone, then forward and backward.

    On a GPU there are several of each, on copies of the inputs that together overflow its cache.
    """
    copies = [(inputs, grad_out)]
    if grad_out.is_cuda:
        for _ in range(copies_beyond_cache(inputs[0]) - 1):
            copies.append(([x.clone() for x in inputs], grad_out.clone()))
    return (
        [partial(function, *(x.detach() for x in tensors)) for tensors, _ in copies],
        [partial(output_and_gradients, function, tensors, gradient) for tensors, gradient in copies],
    )


def time_both_ways(function: Function, inputs: list[Tensor], grad_out: Tensor) -> tuple[Times, Times]:
    """The times of `function(*inputs)`: forward alone, then forward and backward."""

    def measure(calls: list[Call]) -> Times:
        wall = wall_seconds(calls[0], grad_out.device)
        return Times(wall, device_seconds(calls) if grad_out.is_cuda else None)

    forward, both = both_ways(function, inputs, grad_out)
    with torch.no_grad():
        forward_times = measure(forward)
    return forward_times, measure(both)


def peak_bytes(function: Function, inputs: list[Tensor], grad_out: Tensor) -> int | None:
    """The most that a forward and backward pass holds at once, beyond its inputs. None on Apple's GPU."""
    if grad_out.is_cuda:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        output_and_gradients(function, inputs, grad_out)
        return torch.cuda.max_memory_allocated() - before
    if not grad_out.is_cpu:
        return None
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler writes its own log to stderr
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        output_and_gradients(function, inputs, grad_out)
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return max(accumulate(event.nbytes() for event in events))
