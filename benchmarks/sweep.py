"""Is `auto` ever behind PyTorch's default? Shapes that nothing was tuned on, with time and memory against tokens."""

from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
import typer
from matplotlib.figure import Figure
from torch import Tensor

from benchmarks.attention import floor_us, from_packed
from benchmarks.report import DEVICE, ON_GPU, PASSES, RESULTS, save
from vit.cli.output import say
from vit_kernels import attention
from vit_kernels.accuracy import Function, output_and_gradients
from vit_kernels.comparison import time_both_ways

HEADS = 12
ALL_TOKENS = 25_000 if ON_GPU else 1_500  # in a batch


class Case(NamedTuple):
    tokens: int
    dim: int = 64
    dtype: str = "bfloat16" if ON_GPU else "float32"
    mask: str = "none"
    batch: int = 0  # 0 for as many as make ALL_TOKENS


LENGTHS = [
    Case(n) for n in (17, 33, 50, 65, 101, 145, 197, 257, 401, 577, 785, 1370, 2305, 4096) if n <= ALL_TOKENS
]
OTHERS = [Case(n, dim=dim) for n in (50, 197) for dim in (32, 48, 80, 128)]
OTHERS += [Case(n, mask=mask) for n in (50, 197) for mask in ("keys", "bias")]
OTHERS += [Case(n, batch=batch) for n in (50, 197) for batch in (1, 8, 32)]
if ON_GPU:
    OTHERS += [Case(n, dtype=dtype) for n in (50, 197) for dtype in ("float16", "float32")] + [
        Case(50, batch=4096)
    ]


def peak_bytes(function: Function, qkv: Tensor, grad_out: Tensor) -> int:
    """The most that a forward and backward pass holds at once, beyond its inputs."""
    if ON_GPU:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        output_and_gradients(function, [qkv], grad_out)
        return torch.cuda.max_memory_allocated() - before
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        output_and_gradients(function, [qkv], grad_out)
    changes = sorted(
        (x.start_ns(), x.nbytes()) for x in profile.kineto_results.events() if x.name() == "[memory]"
    )
    return max(accumulate(size for _, size in changes))


def run_case(case: Case, with_reference: bool) -> dict[str, Any]:
    batch, dtype = case.batch or ALL_TOKENS // case.tokens, getattr(torch, case.dtype)
    qkv = torch.randn(batch, case.tokens, 3, HEADS, case.dim, dtype=dtype, device=DEVICE)
    grad_out = torch.randn_like(qkv[:, :, 0].flatten(2))
    mask = None
    if case.mask == "keys":
        mask = torch.rand(batch, 1, 1, case.tokens, device=DEVICE) < 0.9
    elif case.mask == "bias":
        mask = torch.randn(1, HEADS, case.tokens, case.tokens, dtype=dtype, device=DEVICE)
    contenders: dict[str, Function] = {
        "auto": partial(attention, attn_mask=mask),
        "sdpa": partial(from_packed, partial(F.scaled_dot_product_attention, attn_mask=mask)),
    }
    if with_reference:
        contenders["reference"] = partial(attention, backend="reference")

    row: dict[str, Any] = case._asdict() | {
        "batch": batch,
        "floor": floor_us((batch, case.tokens, HEADS, case.dim), qkv.element_size()),
    }
    for name, function in contenders.items():
        both = dict(zip(PASSES, time_both_ways(function, [qkv], grad_out)))
        row[name] = {
            which: {"us": times.best * 1e6, "wall_us": times.wall * 1e6} for which, times in both.items()
        }
        row[name]["peak_bytes"] = peak_bytes(function, qkv, grad_out)
    return row


def plot(rows: list[dict[str, Any]], path: Path) -> None:
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    figure.suptitle(
        f"Attention for one image, {HEADS} heads of 64, on {'a GPU' if ON_GPU else 'a CPU, where auto is SDPA'}"
    )
    *clocks, memory = figure.subplots(1, 3)
    for name, style in [("reference", "o-"), ("sdpa", "s-"), ("auto", ".--")]:
        own = [row for row in rows if name in row]
        tokens = [row["tokens"] for row in own]
        for axes, which in zip(clocks, PASSES):
            axes.loglog(tokens, [row[name][which]["us"] / row["batch"] for row in own], style, label=name)
        memory.loglog(tokens, [row[name]["peak_bytes"] / row["batch"] / 1e6 for row in own], style)
    for axes, which in zip(clocks, PASSES):
        if rows[0]["floor"]:
            floors = [row["floor"][which] / row["batch"] for row in rows]
            axes.loglog([row["tokens"] for row in rows], floors, "k:", label="floor")
        axes.set(title=which, xlabel="tokens", ylabel="µs")
    clocks[0].legend()
    memory.set(title="peak memory, forward + backward", xlabel="tokens", ylabel="MB")
    figure.savefig(path, dpi=100)


def main(every: int = 1, out: Path = RESULTS) -> None:
    """`every` thins the cases out."""
    lengths = [run_case(case, with_reference=case.tokens <= 1370) for case in LENGTHS[::every]]
    others = [run_case(case, with_reference=False) for case in OTHERS[::every]]
    for row in lengths + others:
        ratios = (f"{row['sdpa'][which]['us'] / row['auto'][which]['us']:.2f}×" for which in PASSES)
        say(f"{Case(*(row[name] for name in Case._fields))}: {' / '.join(ratios)} SDPA's speed")
    plot(lengths, save("sweep", {"results": lengths + others}, out).with_suffix(".png"))


if __name__ == "__main__":
    typer.run(main)
