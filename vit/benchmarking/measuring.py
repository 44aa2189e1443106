"""One implementation of attention: checked against float64, timed, and its bytes counted.

It does what a model needs: packed QKV in, (batch, tokens, heads × dim) out, and the packed gradient back.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from vit.benchmarking.workload import PASSES, Shape, random_inputs
from vit_kernels import Backend, attention
from vit_kernels.accuracy import Function, errors
from vit_kernels.backends import HAS_TRITON, device_obstacle
from vit_kernels.comparison import both_ways, peak_bytes, time_both_ways
from vit_kernels.traffic import Traffic, count_traffic

Row = dict[str, Any]
REFERENCE = partial(attention, backend="reference")
KERNEL = partial(attention, backend="triton")
MOST_INTERPRETED_TOKENS = 1400  # The interpreter's time grows with their square, and is half a minute here.


def check(function: Function, inputs: list[Tensor], grad_out: Tensor, reference: Function = REFERENCE) -> Row:
    """The error rule's verdict, with the error and its bound for the output and for each gradient."""
    if grad_out.is_mps:  # Apple's GPU has no float64, so only the function itself runs there.
        function, inputs, grad_out = partial(_on_mps, function), [x.cpu() for x in inputs], grad_out.cpu()
    report = errors(function, reference, inputs, grad_out)
    return {"correct": all(error.ok for error in report), "errors": report}


def _on_mps(function: Function, *inputs: Tensor) -> Tensor:
    return function(*(x.to("mps") for x in inputs)).cpu()


def time_and_memory(function: Function, inputs: list[Tensor], grad_out: Tensor) -> Row:
    """For each pass, `us` is the card's own time, and `wall_us` includes Python's. Without a card both do."""
    row: Row = {}
    for which, times in zip(PASSES, time_both_ways(function, inputs, grad_out)):
        row[which] = {"us": times.best * 1e6, "wall_us": times.wall * 1e6}
    row["peak_bytes"] = peak_bytes(function, inputs, grad_out)
    return row


def measure(
    function: Function, inputs: list[Tensor], grad_out: Tensor, reference: Function = REFERENCE
) -> Row:
    return check(function, inputs, grad_out, reference) | time_and_memory(function, inputs, grad_out)


def kernel_is_native(device: torch.device) -> bool:
    """Whether the kernel runs compiled on this device, so that its time means something."""
    return device.type == "cuda" and not device_obstacle(device)


def can_interpret(tokens: int) -> bool:
    return HAS_TRITON and tokens <= MOST_INTERPRETED_TOKENS


def measure_kernel(qkv: Tensor, grad_out: Tensor) -> Row:
    """Where the kernel cannot be timed, a `note` says why, and the interpreter checks one head of it."""
    if kernel_is_native(qkv.device):
        return measure(KERNEL, [qkv], grad_out)
    row = {"note": device_obstacle(qkv.device) or "on a CPU it runs only in Triton's interpreter"}
    _, tokens, _, _, dim = qkv.shape
    if not can_interpret(tokens):
        return row
    return check(KERNEL, [qkv[:1, :, :, :1].cpu()], grad_out[:1, :, :dim].cpu()) | row


def count_bytes(backend: Backend, shape: Shape, dtype: torch.dtype) -> dict[str, Traffic]:
    """What each pass loads and stores. Every head of every image moves as much, so a few stand for all.

    The reference needs two images and two heads for that: with only one, some of its copies become views.
    """
    few = 1 if backend == "triton" else 2
    sample = shape._replace(batch=min(shape.batch, few), heads=min(shape.heads, few))
    qkv, grad_out = random_inputs(sample, dtype, torch.device("cpu"))
    counts = {}
    for which, (call,) in zip(PASSES, both_ways(partial(attention, backend=backend), [qkv], grad_out)):
        counts[which] = Traffic(*(size * shape.elements // sample.elements for size in count_traffic(call)))
    return counts
