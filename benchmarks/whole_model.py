"""How fast is the whole ViT-B/16, beside timm and transformers, and where does its time go?

The weights are random. A GPU works in bf16 and a CPU in fp32.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import timm
import torch
import transformers
import typer
from matplotlib.figure import Figure
from torch import Tensor

import vit
from benchmarks.report import DEVICE, ON_GPU, RESULTS, inference, save, take_turns, training_step
from vit.cli.output import say

Calls = dict[str, Callable[[], object]]
DTYPE = torch.bfloat16 if ON_GPU else torch.float32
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
    layers = [layer for layer in model.blocks.modules() if isinstance(layer, torch.nn.Linear)][:-3]
    return inference(
        lambda _: [layer(narrow if layer.in_features == 768 else wide).shape for layer in layers], images
    )


def inference_calls(size: int, batch: int, depth: int) -> Calls:
    images = torch.randn(batch, 3, size, size, device=DEVICE, dtype=DTYPE)
    model, peer = ours(size, depth).to(DTYPE).eval(), timms(size, depth).to(DTYPE).eval()
    calls: Calls = {"ours": inference(vit.accelerate(model), images), "timm": inference(peer, images)}
    if not ON_GPU:
        config = transformers.ViTConfig(image_size=size, num_hidden_layers=depth, num_labels=1000)
        calls["transformers"] = inference(transformers.ViTForImageClassification(config).eval(), images)
    elif batch == 1:
        calls |= {"ours, eager": inference(model, images), "timm, CUDA graph": replayed(calls["timm"])}
    else:
        calls |= {
            "ours, eager": inference(model, images),
            "timm, compiled": inference(torch.compile(peer, dynamic=False), images),
        }
    return calls if ON_GPU and batch == 1 else calls | {"floor": products(model, images)}


def cases(size: int, depth: int) -> Iterator[tuple[str, int, Calls]]:
    large = (256 if size <= 112 else 128) if ON_GPU else 8
    for batch in (large, 1):
        yield "inference", batch, inference_calls(size, batch, depth)

    images = torch.randn(large, 3, size, size, device=DEVICE)
    model, peer = ours(size, depth), timms(size, depth)
    calls: Calls = {
        "ours": training_step(model, images, vit.accelerate(model)),
        "timm": training_step(peer, images),
    }
    if ON_GPU:
        calls["timm, compiled"] = training_step(peer, images, torch.compile(peer, dynamic=False))
    yield "training step", large, calls
    if ON_GPU:  # On a CPU both would run the same code.
        fused, plain = (ours(size, depth, mlp="depthwise") for _ in range(2))
        vit.set_backend(plain, "sdpa")
        yield "training step, depthwise MLP", large, {
            "ours": training_step(fused, images, vit.accelerate(fused)),
            "ours, compiled on sdpa": training_step(plain, images, vit.accelerate(plain)),
        }  # fmt: skip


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


def plot(rows: list[dict[str, Any]], path: Path) -> None:
    profiled = [row for row in rows if "parts" in row]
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


def main(
    size: Annotated[list[int] | None, typer.Option(help="112 and 224 by default. May be repeated.")] = None,
    depth: int = 12, rounds: int = 5, out: Path = RESULTS,
) -> None:  # fmt: skip
    rows: list[dict[str, Any]] = []
    for side in size or [112, 224]:
        torch.compiler.reset()
        for work, batch, calls in cases(side, depth):
            milliseconds = {name: 1000 * seconds for name, seconds in take_turns(calls, rounds).items()}
            rows.append({"work": work, "size": side, "batch": batch, "ms": milliseconds})
            say(
                f"{work}, {side} px, batch {batch}: "
                + "; ".join(f"{name} {ms:.2f} ms" for name, ms in milliseconds.items())
            )
            if work == "inference" and batch > 1:
                rows[-1]["parts"] = {name: breakdown(call) for name, call in calls.items() if name != "floor"}
            plot(
                rows, save("whole-model", {"results": rows}, out).with_suffix(".png")
            )  # as far as it has got


if __name__ == "__main__":
    typer.run(main)
