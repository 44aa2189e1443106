"""How fast is attention? The kernel, the reference and each of PyTorch's backends, side by side.

Every contender does what a model needs: packed QKV in, (batch, tokens, heads × dim) out, and the
packed gradient back. Each is checked against float64 before it is timed.
"""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import torch
import torch.nn.functional as F
import typer
from matplotlib.figure import Figure
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import flex_attention

from benchmarks.report import DEVICE, ON_GPU, PASSES, PEAK, RESULTS, save
from vit.cli.output import inform, say, table
from vit_kernels import attention, scaled_dot_product_attention
from vit_kernels.accuracy import Function, errors
from vit_kernels.backends import device_obstacle
from vit_kernels.comparison import time_both_ways
from vit_kernels.reference import split_qkv

Shape = tuple[int, ...]  # batch, tokens, heads, dim

GPU_SHAPES = ["256,50,12,64", "8,50,12,64", "1024,50,4,32", "512,65,6,64"]
GPU_SHAPES += ["128,197,12,64", "64,257,12,64", "32,577,12,64", "8,1370,12,64"]
CPU_SHAPES = ["32,50,12,64", "32,65,6,64", "8,197,12,64", "4,257,12,64", "2,577,12,64"]
SDPA_BACKENDS = {"flash": SDPBackend.FLASH_ATTENTION, "math": SDPBackend.MATH}
if ON_GPU:
    SDPA_BACKENDS |= {"efficient": SDPBackend.EFFICIENT_ATTENTION, "cudnn": SDPBackend.CUDNN_ATTENTION}


class Contender(NamedTuple):
    name: str
    function: Function
    backend: SDPBackend | None = None
    packed: bool = True

    def context(self) -> AbstractContextManager:
        return nullcontext() if self.backend is None else sdpa_kernel(self.backend)


def from_packed(function: Any, qkv: Tensor) -> Tensor:
    return function(*split_qkv(qkv)).transpose(1, 2).flatten(2)


def contenders(compiled: bool) -> Iterator[Contender]:
    sdpa = partial(from_packed, F.scaled_dot_product_attention)
    yield Contender("triton", partial(attention, backend="triton"))
    yield Contender("auto", attention)
    yield Contender("reference", partial(attention, backend="reference"))
    yield Contender("sdpa default", sdpa)
    for name, backend in SDPA_BACKENDS.items():
        yield Contender(f"sdpa {name}", sdpa, backend)
        if name == "math":
            continue
        # A peer's best case, which no model with one QKV layer gets: separate q, k, v and gradients.
        yield Contender(f"sdpa {name}, unpacked", F.scaled_dot_product_attention, backend, packed=False)
        if compiled:
            yield Contender(f"sdpa {name}, compiled", torch.compile(sdpa, dynamic=False), backend)
    if compiled and ON_GPU:
        yield Contender("flex, compiled", torch.compile(partial(from_packed, flex_attention), dynamic=False))


def measure(contender: Contender, qkv: Tensor, grad_out: Tensor) -> dict[str, Any]:
    reference: Function = partial(attention, backend="reference")
    inputs = [qkv]
    if not contender.packed:
        inputs = [x.clone() for x in split_qkv(qkv)]
        grad_out = grad_out.unflatten(2, qkv.shape[3:]).transpose(1, 2)
        reference = partial(scaled_dot_product_attention, backend="reference")

    interpreted = contender.name == "triton" and not ON_GPU
    images = 1 if interpreted else len(qkv)
    with contender.context():
        report = errors(contender.function, reference, [x[:images] for x in inputs], grad_out[:images])
        row: dict[str, Any] = {"correct": all(error.ok for error in report), "errors": report}
        if interpreted:
            return row | {"note": "interpreted: checked, not timed"}
        for name, times in zip(PASSES, time_both_ways(contender.function, inputs, grad_out)):
            row[name] = {"us": times.best * 1e6, "wall_us": times.wall * 1e6}
    return row


def floor_us(shape: Shape, element_size: int) -> dict[str, float] | None:
    """The time that the bytes or the products alone would take, whichever is longer."""
    if not PEAK or element_size != 2:
        return None
    (bandwidth, flops), (batch, tokens, heads, dim) = PEAK, shape
    tensor, product = batch * tokens * heads * dim * element_size, 2 * batch * heads * tokens**2 * dim
    moved_and_multiplied = zip(PASSES, [4, 11], [2, 7])
    return {
        name: 1e6 * max(m * tensor / bandwidth, n * product / flops) for name, m, n in moved_and_multiplied
    }


def run_shape(shape: Shape, dtype: torch.dtype, compiled: bool) -> dict[str, Any]:
    batch, tokens, heads, dim = shape
    torch.manual_seed(0)
    qkv = torch.randn(batch, tokens, 3, heads, dim, dtype=dtype, device=DEVICE)
    grad_out = torch.randn(batch, tokens, heads * dim, dtype=dtype, device=DEVICE)
    rows = {}
    for contender in contenders(compiled):
        torch.compiler.reset()  # or one backend's compiled graph would be reused for the next
        if contender.name == "triton" and (obstacle := device_obstacle(DEVICE)):
            rows[contender.name] = {"note": obstacle}
            continue
        try:
            with warnings.catch_warnings(action="ignore"):  # a backend that declines explains at length
                rows[contender.name] = measure(contender, qkv, grad_out)
        except RuntimeError as error:
            if contender.name in ("triton", "reference"):
                raise
            rows[contender.name] = {"note": f"unavailable: {str(error).splitlines()[0][:60]}"}
    return {"shape": shape, "floor_us": floor_us(shape, qkv.element_size()), "contenders": rows}


def print_shape(result: dict[str, Any]) -> None:
    def cells(row: dict[str, Any]) -> list[str]:
        verdict = {True: "ok", False: "ABOVE BOUND", None: ""}[row.get("correct")]
        clocks = ["us", "wall_us"] if ON_GPU else ["us"]
        times = [
            " / ".join(f"{row[name][clock]:,.1f}" for clock in clocks) if name in row else ""
            for name in PASSES
        ]
        return [f"{verdict} {row.get('note', '')}".strip(), *times]

    rows = [[name, *cells(row)] for name, row in result["contenders"].items()]
    if result["floor_us"]:
        rows.append(["floor", "", *(f"{result['floor_us'][name]:,.1f}" for name in PASSES)])
    say()
    say("batch {}, {} tokens, {} heads of {}".format(*result["shape"]) + f"; µs{', device / wall' * ON_GPU}")
    table(["", "error", *PASSES], rows, text_columns=2)


def plot(results: list[dict[str, Any]], path: Path) -> None:
    """Each packed contender's speed as a multiple of the reference's."""
    names = dict.fromkeys(
        name for result in results for name, row in result["contenders"].items()
        if PASSES[0] in row and "unpacked" not in name
    )  # fmt: skip
    figure = Figure(figsize=(12, 4.5), layout="constrained")
    for axes, which in zip(figure.subplots(1, 2, sharey=True), PASSES):
        for index, name in enumerate(names):
            rows = [(result["contenders"]["reference"], result["contenders"][name]) for result in results]
            speeds = [base[which]["us"] / row[which]["us"] if which in row else 0 for base, row in rows]
            width = 0.8 / len(names)
            places = [place - 0.4 + (index + 0.5) * width for place in range(len(results))]
            axes.bar(places, speeds, width, label=name)
        axes.set_xticks(range(len(results)), ["{}×{}\n{}×{}".format(*result["shape"]) for result in results])
        axes.set(title=which, xlabel="batch × tokens, heads × dim")
    figure.axes[0].set_ylabel("times as fast as the reference")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right upper")
    figure.suptitle(
        f"Attention on {torch.cuda.get_device_name() if ON_GPU else 'a CPU (the kernel is not timed)'}"
    )
    figure.savefig(path, dpi=100)


def main(
    shape: Annotated[list[str] | None, typer.Option(help="batch,tokens,heads,dim. May be repeated.")] = None,
    compiled: Annotated[bool, typer.Option(help="Also time the peers under torch.compile.")] = ON_GPU,
    out: Path = RESULTS,
) -> None:
    dtype = torch.bfloat16 if ON_GPU else torch.float32
    if not ON_GPU:
        inform("No GPU: the kernel is checked in Triton's interpreter, and only PyTorch's paths are timed.")
    results = []
    for text in shape or (GPU_SHAPES if ON_GPU else CPU_SHAPES):
        results.append(run_shape(tuple(map(int, text.split(","))), dtype, compiled))
        print_shape(results[-1])
    path = save("attention", {"dtype": str(dtype), "results": results}, out)
    plot(results, path.with_suffix(".png"))
    if any(result["contenders"]["triton"].get("correct") is False for result in results):
        raise SystemExit("the kernel's error is above its bound")


if __name__ == "__main__":
    typer.run(main)
