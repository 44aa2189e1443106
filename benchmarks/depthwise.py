"""How fast is depthwise 3×3 + bias + GELU? The kernel beside PyTorch, eager and compiled, and a plain copy."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import torch
import typer

from benchmarks.report import DEVICE, ON_GPU, PASSES, RESULTS, save
from vit.cli.output import say
from vit_kernels import depthwise_gelu
from vit_kernels.accuracy import Function, errors
from vit_kernels.backends import device_obstacle
from vit_kernels.comparison import time_both_ways

SHAPES = ["256,7,3072", "128,14,3072", "512,8,512", "1,7,3072"] if ON_GPU else ["32,7,3072", "8,14,3072"]


def run_shape(batch: int, side: int, channels: int) -> dict[str, Any]:
    like: dict[str, Any] = {"device": DEVICE, "dtype": torch.bfloat16 if ON_GPU else torch.float32}
    x, grad_out = torch.randn(2, batch, 1 + side**2, channels, **like)
    inputs = [x, torch.randn(channels, 1, 3, 3, **like) / 3, torch.randn(channels, **like)]
    reference = partial(depthwise_gelu, grid=(side, side), backend="reference")
    contenders: dict[str, Function] = {"eager": reference}
    row: dict[str, Any] = {"shape": [batch, side, channels]}
    if not device_obstacle(DEVICE):
        kernel = partial(reference, backend="triton")
        small = [x[:1, :, :64], inputs[1][:64], inputs[2][:64]]  # for the interpreter
        report = errors(kernel, reference, *((inputs, grad_out) if ON_GPU else (small, grad_out[:1, :, :64])))
        if not all(error.ok for error in report):
            raise SystemExit(f"the kernel's error is above its bound: {report}")
        if ON_GPU:
            torch.compiler.reset()
            contenders |= {"compiled": torch.compile(reference, dynamic=False), "triton": kernel}
    for name, function in contenders.items():
        row[name] = {
            which: times.best * 1e6
            for which, times in zip(PASSES, time_both_ways(function, inputs, grad_out))
        }
    return row | {"copy": time_both_ways(torch.clone, [x], grad_out)[0].best * 1e6}


def main(
    shape: Annotated[
        list[str] | None, typer.Option(help="batch,grid side,channels. May be repeated.")
    ] = None,
    out: Path = RESULTS,
) -> None:
    rows = []
    for text in shape or SHAPES:
        rows.append(run_shape(*map(int, text.split(","))))
        say(f"µs: {rows[-1]}")
    save("depthwise", {"results": rows}, out)


if __name__ == "__main__":
    typer.run(main)
