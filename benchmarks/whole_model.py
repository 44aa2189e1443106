"""How fast is the whole ViT-B/16, beside timm and transformers, and where does its time go?

The weights are random. A GPU works in half precision and a CPU in fp32. A peer that is not installed is left out.
"""

import gc
import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import torch
import typer
from matplotlib.figure import Figure
from torch import Tensor

import vit
from benchmarks.cases import Case, Row, run_here
from benchmarks.report import (
    DEVICE,
    DTYPE,
    NATIVE,
    ON_GPU,
    RESULTS,
    Machine,
    inference,
    save,
    take_turns,
    training_step,
)
from vit.benchmarking.machine import describe_machine
from vit.benchmarking.workload import fit_batch
from vit.cli.output import say

Calls = dict[str, Callable[[], object]]
SIZES = [112, 224]
# A training step keeps 0.4 MB of each token for its backward pass, and each contender that is replayed
# as a CUDA graph holds on to that memory while the others run.
BYTES_PER_TOKEN = 1_200_000
# What a profiled operation's name shows it to be. The first that fits counts. A compiled kernel
# (triton_…) is named after everything that feeds it.
PARTS = {
    "attention": r"^(?!triton_).*(attention|sdpa|flash|fmha)|^forward$",
    "products": r"^(?!triton_).*(linear_pointwise|addmm|aten::mm|conv|gemm|nvjet|cutlass)",
    "GELU": r"gelu",
    "norms and sums": r"norm|add",
    "other": "",
}


def ours(size: int, depth: int, **changes: Any) -> vit.ViT:
    return vit.ViT(vit.ViTConfig(size, depth=depth, **changes)).to(DEVICE)


def timms(size: int, depth: int) -> torch.nn.Module:
    import timm

    return timm.create_model("vit_base_patch16_224", img_size=size, depth=depth).to(DEVICE)


def replayed(call: Callable[[], object]) -> Callable[[], object]:
    call()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        call()
    return graph.replay


def products(model: vit.ViT, images: Tensor) -> Callable[[], object]:
    """The floor: the blocks' matrix products with nothing between them, less those that the last block skips."""
    tokens = model.pos_embed.shape[1]
    narrow, wide = (images.new_empty(len(images) * tokens, width).normal_() for width in (768, 3072))
    linears = [layer for layer in model.blocks.modules() if isinstance(layer, torch.nn.Linear)]
    layers = [vit.accelerate(layer, compile=False) for layer in linears[:-3]]
    inputs = [narrow if layer.in_features == 768 else wide for layer in linears]
    return inference(lambda _: [layer(x).shape for layer, x in zip(layers, inputs)], images)


def inference_calls(size: int, batch: int, depth: int) -> Calls:
    images = torch.randn(batch, 3, size, size, device=DEVICE, dtype=DTYPE)
    model = ours(size, depth).to(DTYPE).eval()
    calls: Calls = {"ours": inference(vit.accelerate(model), images)}
    if ON_GPU:
        calls["ours, not compiled"] = inference(vit.accelerate(model, compile=False), images)
    if find_spec("timm"):
        peer = timms(size, depth).to(DTYPE).eval()
        calls["timm"] = inference(peer, images)
        if ON_GPU and batch == 1:
            calls["timm, CUDA graph"] = replayed(calls["timm"])
        elif ON_GPU:
            calls["timm, compiled"] = inference(torch.compile(peer, dynamic=False), images)
    if not ON_GPU and find_spec("transformers"):
        import transformers

        config = transformers.ViTConfig(image_size=size, num_hidden_layers=depth, num_labels=1000)
        calls["transformers"] = inference(transformers.ViTForImageClassification(config).eval(), images)
    return calls if ON_GPU and batch == 1 else calls | {"floor": products(model, images)}


def training_calls(size: int, batch: int, depth: int) -> Calls:
    images = torch.randn(batch, 3, size, size, device=DEVICE)
    model = ours(size, depth)
    calls: Calls = {"ours": training_step(model, images, vit.accelerate(model))}
    if find_spec("timm"):
        peer = timms(size, depth)
        calls["timm"] = training_step(peer, images)
        if ON_GPU:
            calls["timm, compiled"] = training_step(peer, images, torch.compile(peer, dynamic=False))
    return calls


def depthwise_calls(size: int, batch: int, depth: int) -> Calls:
    images = torch.randn(batch, 3, size, size, device=DEVICE)
    fused, plain = (ours(size, depth, mlp="depthwise") for _ in range(2))
    vit.set_backend(plain, "sdpa")
    return {
        "ours": training_step(fused, images, vit.accelerate(fused)),
        "ours, compiled on sdpa": training_step(plain, images, vit.accelerate(plain)),
    }


WORKS = {
    "inference": inference_calls,
    "training step": training_calls,
    "training step, depthwise MLP": depthwise_calls,
}


def large_batch(size: int) -> int:
    if not ON_GPU:
        return 8
    tokens = 1 + (size // 16) ** 2
    return fit_batch(256 if size <= 112 else 128, tokens * BYTES_PER_TOKEN, DEVICE)


def fresh_calls(work: str, size: int, batch: int, depth: int) -> Calls:
    torch.compiler.reset()  # which lets go of the last case's compiled code and CUDA graphs
    gc.collect()
    return WORKS[work](size, batch, depth)


def compile_work(work: str, size: int, batch: int, depth: int) -> None:
    """Fill PyTorch's cache on the disk. Other processes do the same meanwhile, so each call frees its memory."""
    calls = fresh_calls(work, size, batch, depth)
    while calls:
        _, call = calls.popitem()
        call()
        del call
        torch.compiler.reset()
        gc.collect()
        torch.cuda.empty_cache()


def run_work(work: str, size: int, batch: int, depth: int, rounds: int) -> Row:
    seconds = take_turns(fresh_calls(work, size, batch, depth), rounds)
    milliseconds = {name: 1000 * each for name, each in seconds.items()}
    return {"work": work, "size": size, "batch": batch, "ms": milliseconds}


def profile_inference(size: int, batch: int, depth: int) -> Row:
    """A case of its own, so that a profiler that fails on some machine takes no timing with it."""
    calls = fresh_calls("inference", size, batch, depth)
    calls.pop("floor", None)
    take_turns(calls, rounds=1)  # compiles them
    parts = {name: breakdown(call) for name, call in calls.items()}
    return {"work": "inference", "size": size, "batch": batch, "parts": parts}


def cases(sizes: list[int] | None = None, depth: int = 12, rounds: int = 5) -> list[Case]:
    """Those with a target first."""
    large = {size: large_batch(size) for size in sizes or SIZES}
    order = [("inference", large), ("training step", large), ("inference", dict.fromkeys(large, 1))]
    if NATIVE:  # Elsewhere both contenders would run the same code.
        order.append(("training step, depthwise MLP", large))

    found = []
    for work, batches in order:
        for size, batch in batches.items():
            run = partial(run_work, work, size, batch, depth, rounds)
            warm_up = partial(compile_work, work, size, batch, depth) if ON_GPU else None
            found.append(Case(f"{work}, {size} px, batch {batch}", run, warm_up, limit=300))
    for size, batch in large.items():
        run = partial(profile_inference, size, batch, depth)
        found.append(Case(f"profile of inference, {size} px", run, limit=300))
    return found


def with_profiles(rows: list[Row]) -> list[Row]:
    """The timed rows by size, each with its profile if it has one."""
    merged: dict[tuple, Row] = {}
    for row in rows:
        merged.setdefault((row["size"], row["work"], -row["batch"]), {}).update(row)
    return [merged[key] for key in sorted(merged) if "ms" in merged[key]]


def breakdown(call: Callable[[], object]) -> dict[str, float]:
    """Milliseconds in each kind of operation."""
    activity = torch.profiler.ProfilerActivity.CUDA if ON_GPU else torch.profiler.ProfilerActivity.CPU
    with torch.profiler.profile(activities=[activity]) as profile:
        call()
        if ON_GPU:
            torch.cuda.synchronize()
    microseconds: Counter[str] = Counter(dict.fromkeys(PARTS, 0))
    for event in profile.key_averages():
        part = next(part for part, pattern in PARTS.items() if re.search(pattern, event.key, re.IGNORECASE))
        microseconds[part] += event.self_device_time_total if ON_GPU else event.self_cpu_time_total
    return {part: total / 1000 for part, total in microseconds.items()}


def plot(profiled: list[Row], path: Path) -> None:
    figure = Figure(figsize=(5.5 * len(profiled) + 1.5, 2.6), layout="constrained")
    for axes, row in zip(figure.subplots(1, len(profiled), squeeze=False)[0], profiled):
        done = torch.zeros(len(row["parts"]))
        for part in PARTS:
            widths = torch.tensor([parts[part] for parts in row["parts"].values()])
            axes.barh(list(row["parts"]), widths, left=done, label=part)
            done = done + widths
        axes.axvline(row["ms"]["floor"], color="black", linestyle=":", label="floor")
        axes.set(
            title=f"inference, {row['size']} px, batch {row['batch']}", xlabel="ms, in one profiled call"
        )
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right upper")
    figure.savefig(path, dpi=100)


def write(rows: list[Row], out: Path, machine: Machine) -> None:
    rows = with_profiles(rows)
    path = save("whole-model", {"results": rows}, out, machine)
    if profiled := [row for row in rows if "parts" in row and "floor" in row["ms"]]:
        plot(profiled, path.with_suffix(".png"))


def main(
    size: Annotated[list[int] | None, typer.Option(help="112 and 224 by default. May be repeated.")] = None,
    depth: int = 12,
    rounds: int = 5,
    out: Path = RESULTS,
) -> None:
    rows = run_here(cases(size, depth, rounds))
    for row in with_profiles(rows):
        times = "; ".join(f"{name} {ms:.2f} ms" for name, ms in row["ms"].items())
        say(f"{row['work']}, {row['size']} px, batch {row['batch']}: {times}")
    write(rows, out, describe_machine(DEVICE))


if __name__ == "__main__":
    typer.run(main)
