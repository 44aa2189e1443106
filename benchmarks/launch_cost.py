"""How long does Python take over one eager call of the kernel? At small batches that is the whole cost.

The call goes through Triton's real launcher to a driver that does nothing, so this needs no GPU.
With one, the wall times of `vit bench --batch 1` answer the same question.
"""

import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import typer
from torch import Tensor

from benchmarks.empty_driver import empty_driver, has_real_driver
from benchmarks.report import RESULTS, save
from benchmarks.tables import launch_cost
from vit.cli.output import table
from vit_kernels import attention
from vit_kernels.accuracy import Function

ROUNDS, CALLS = 200, 50


class Nothing(torch.autograd.Function):
    """The floor: an operation that sets its results aside, and launches nothing."""

    @staticmethod
    def forward(ctx: Any, qkv: Tensor) -> Tensor:
        ctx.save_for_backward(qkv)
        batch, tokens, _, heads, dim = qkv.shape
        return qkv.new_empty(batch, tokens, heads * dim)

    @staticmethod
    def backward(ctx: Any, grad_out: Tensor) -> Tensor:
        return torch.empty_like(ctx.saved_tensors[0])


def least_us(call: Callable[[], object]) -> float:
    """The quickest round, since anything else that the machine does can only add to it."""
    call()
    return min(timeit.repeat(call, number=CALLS, repeat=ROUNDS)) / CALLS * 1e6


def measure(function: Function, tokens: int) -> dict[str, float]:
    qkv = torch.zeros(1, tokens, 3, 12, 64, dtype=torch.bfloat16)
    leaf, grad_out = qkv.clone().requires_grad_(), qkv.new_zeros(1, tokens, 768)
    return {
        "forward": least_us(partial(function, qkv)),
        "forward + backward": least_us(lambda: torch.autograd.grad(function(leaf), leaf, grad_out)),
    }


def main(out: Path = RESULTS) -> None:
    if has_real_driver():
        raise SystemExit("This machine has a CUDA driver: see the wall times of `vit bench --batch 1`.")
    kernel = partial(attention, backend="triton")
    with empty_driver():
        rows = {f"The kernel, {tokens} tokens": measure(kernel, tokens) for tokens in (50, 197)}
    rows["An autograd function that launches nothing"] = measure(Nothing.apply, 50)
    headings, cells = launch_cost({"us": rows})
    table(headings, list(cells))
    save("launch-cost", {"us": rows}, out)


if __name__ == "__main__":
    typer.run(main)
