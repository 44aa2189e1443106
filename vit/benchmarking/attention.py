"""`vit.bench`: the reference, PyTorch's SDPA and our kernel on the same inputs."""

import os
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vit.benchmarking import measuring
from vit.benchmarking.floor import card_limits, floor_traffic, floor_us
from vit.benchmarking.machine import describe_machine
from vit.benchmarking.plot import draw
from vit.benchmarking.workload import Shape, choose_shape, random_inputs
from vit.devices import choose_device, choose_precision
from vit.files import destination, require_replaceable, save_figure
from vit_kernels import attention

Report = dict[str, Any]


def bench(
    tokens: int | Iterable[int] = (50, 197),
    batch: int | None = None,
    heads: int = 12,
    dim: int = 64,
    *,
    device: str | torch.device = "auto",
    precision: str = "auto",
    out: str | os.PathLike[str] | None = "vit-bench.png",
    progress: Callable[[str], None] = lambda text: None,
) -> Report:
    """Check, time and count each path at each length, and return what `vit bench --json` prints.

    By default the batch is one that suits the device. The plot is saved as `out`, unless that is None.
    """
    device = choose_device(device)
    dtype = choose_precision(precision, device)
    lengths = list(tokens) if isinstance(tokens, Iterable) else [tokens]
    if not lengths:
        raise ValueError("tokens must hold at least one length")
    shapes = [choose_shape(length, batch, heads, dim, device) for length in dict.fromkeys(lengths)]
    if out is not None:
        _check_picture_path(destination(out))

    results = []
    for shape in shapes:
        progress(f"Measuring {shape}")
        try:
            results.append(compare(*random_inputs(shape, dtype, device), precision))
        except torch.OutOfMemoryError as error:
            raise ValueError(f"the GPU ran out of memory at {shape}: choose a smaller batch") from error

    report = as_report(results, device, dtype)
    if out is not None:
        save_figure(destination(out), draw(report))
    return report


def compare(qkv: Tensor, grad_out: Tensor, precision: str = "auto") -> dict[str, Any]:
    """The result for one shape: what was measured under `contenders`, and what was counted under `bytes`.

    Unless a `precision` was asked for, bytes are counted in half precision, where a card runs the kernel.
    """
    batch, tokens, _, heads, dim = qkv.shape
    shape = Shape(batch, tokens, heads, dim)

    # CUDA graphs and the figures of memory belong to the current card.
    with torch.cuda.device(qkv.device) if qkv.is_cuda else nullcontext():
        contenders = {
            "reference": measuring.measure(measuring.REFERENCE, [qkv], grad_out),
            "sdpa": measuring.measure(partial(attention, backend="sdpa"), [qkv], grad_out),
            "triton": measuring.measure_kernel(qkv, grad_out),
        }

    counted_in = torch.bfloat16 if precision == "auto" and qkv.dtype == torch.float32 else qkv.dtype
    counts = {"reference": measuring.count_bytes("reference", shape, counted_in)}
    if measuring.can_interpret(tokens):
        counts["triton"] = measuring.count_bytes("triton", shape, counted_in)
    counts["floor"] = floor_traffic(shape, counted_in)

    return {
        "shape": shape,
        "floor_us": floor_us(shape, qkv.dtype, qkv.device),
        "contenders": contenders,
        "counted_in": str(counted_in).removeprefix("torch."),
        "bytes": {
            name: {which: traffic._asdict() for which, traffic in passes.items()}
            for name, passes in counts.items()
        },
    }


def as_report(results: list[dict[str, Any]], device: torch.device, dtype: torch.dtype) -> Report:
    """The results, with what they were measured on."""
    return {
        "machine": describe_machine(device),
        "dtype": str(dtype).removeprefix("torch."),
        "limits": card_limits(device, dtype)._asdict() if device.type == "cuda" else None,
        "results": results,
    }


def require_correct_kernel(report: Report) -> None:
    if any(result["contenders"]["triton"].get("correct") is False for result in report["results"]):
        raise ValueError("the Triton kernel's error is above its bound on this machine")


def _check_picture_path(path: Path) -> None:
    if path.suffix.lower() != ".png" or path.is_dir():
        raise ValueError(f"the plot needs the name of a .png file, not {path}")
    require_replaceable(path)
