"""How fast is depthwise 3×3 + bias + GELU? The kernel beside PyTorch, eager and compiled, and a plain copy."""

from functools import partial
from pathlib import Path
from typing import Annotated

import torch
import typer

from benchmarks.cases import Case, Row, run_here
from benchmarks.report import DEVICE, DTYPE, NATIVE, ON_GPU, RESULTS, Machine, require_correct, save
from vit.benchmarking.machine import describe_machine
from vit.benchmarking.measuring import check
from vit.benchmarking.workload import PASSES, fit_batch
from vit.cli.output import say
from vit_kernels import depthwise_gelu
from vit_kernels.accuracy import Function
from vit_kernels.backends import HAS_TRITON
from vit_kernels.comparison import time_both_ways

SHAPES = ["256,7,3072", "128,14,3072", "512,8,512", "1,7,3072"] if ON_GPU else ["32,7,3072", "8,14,3072"]
BYTES_PER_ELEMENT = 10 * 8  # The check holds about ten tensors like the input, in float64.


def run_shape(batch: int, side: int, channels: int) -> Row:
    normal = partial(torch.randn, device=DEVICE, dtype=DTYPE)
    x, grad_out = normal(2, batch, 1 + side**2, channels)
    weight, bias = normal(channels, 1, 3, 3) / 3, normal(channels)
    inputs = [x, weight, bias]
    reference = partial(depthwise_gelu, grid=(side, side), backend="reference")
    kernel = partial(reference, backend="triton")

    contenders: dict[str, Function] = {"eager": reference}
    if NATIVE:
        require_correct(check(kernel, inputs, grad_out, reference))
        torch.compiler.reset()
        contenders |= {"compiled": torch.compile(reference, dynamic=False), "triton": kernel}
    elif HAS_TRITON:  # The interpreter checks a corner.
        corner = [x[:1, :, :64].cpu(), weight[:64].cpu(), bias[:64].cpu()]
        require_correct(check(kernel, corner, grad_out[:1, :, :64].cpu(), reference))

    row: Row = {"shape": [batch, side, channels]}
    for name, function in contenders.items():
        both = time_both_ways(function, inputs, grad_out)
        row[name] = {which: times.best * 1e6 for which, times in zip(PASSES, both)}
    return row | {"copy": time_both_ways(torch.clone, [x], grad_out)[0].best * 1e6}


def cases(texts: list[str] | None = None) -> list[Case]:
    found = []
    for text in texts or SHAPES:
        batch, side, channels = map(int, text.split(","))
        batch = fit_batch(batch, BYTES_PER_ELEMENT * (1 + side**2) * channels, DEVICE)
        name = f"batch {batch}, {side}×{side} patches of {channels}"
        found.append(Case(name, partial(run_shape, batch, side, channels), limit=120))
    return found


def write(rows: list[Row], out: Path, machine: Machine) -> None:
    save("depthwise", {"results": rows}, out, machine)


def main(
    shape: Annotated[
        list[str] | None, typer.Option(help="batch,grid side,channels. May be repeated.")
    ] = None,
    out: Path = RESULTS,
) -> None:
    rows = run_here(cases(shape))
    for row in rows:
        say(f"µs: {row}")
    write(rows, out, describe_machine(DEVICE))


if __name__ == "__main__":
    typer.run(main)
