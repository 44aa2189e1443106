"""On a CPU, how fast is `vit.accelerate` in each precision, beside ONNX Runtime and OpenVINO?

The peers run transformers' model, exported to ONNX. bf16 is left out on a processor that would emulate it.
"""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers
import typer
from torch import Tensor

import vit
from benchmarks.everyday_tables import runtimes
from benchmarks.report import RESULTS, inference, save, take_turns
from vit.benchmarking.machine import describe_machine
from vit.cli.output import table
from vit.defaults import DEFAULT_CLASSIFIER
from vit.devices import cpu_has
from vit.extras import import_extra

BATCHES = (1, 8)
MERGES = (13, 16)
PAUSE = 0.3  # seconds: a runtime's threads spin for a while after a call, which would slow the next contender
FLOATS = ["fp32", "bf16"] if cpu_has("bf16") else ["fp32"]
Contenders = dict[str, Callable[[Tensor], Any]]


def ours(name: str) -> Contenders:
    model = vit.load(name)
    contenders: Contenders = {"ours, default": vit.accelerate(model)}
    for precision in [*FLOATS, "int8"]:
        contenders[f"ours, {precision}"] = vit.accelerate(model, precision=precision)
    for pairs in MERGES:
        merged = vit.merge_tokens(model, pairs)
        contenders[f"ours, int8, merge {pairs}"] = vit.accelerate(merged, precision="int8")
    return contenders


def write_graphs(name: str, images: Tensor, folder: Path) -> dict[str, Path]:
    """In fp32, and in ONNX Runtime's int8: dynamic, with a scale for each channel of a weight."""
    onnx = import_extra("onnx", "This benchmark")
    import_extra("onnxruntime", "This benchmark")
    from onnxruntime.quantization import quantize_dynamic

    paths = {precision: folder / f"{precision}.onnx" for precision in ("fp32", "int8")}
    model = transformers.AutoModelForImageClassification.from_pretrained(name).eval()
    free_batch = ({0: "batch"},)
    torch.onnx.export(
        model, (images,), paths["fp32"], dynamic_shapes=free_batch, external_data=False, verbose=False
    )
    graph = onnx.load(paths["fp32"])
    # The quantiser works the shapes out again, and stops at any that it changes.
    del graph.graph.value_info[:]
    quantize_dynamic(graph, paths["int8"], per_channel=True, op_types_to_quantize=["MatMul"])
    return paths


def peers(graphs: dict[str, Path]) -> Contenders:
    onnxruntime = import_extra("onnxruntime", "This benchmark")
    openvino = import_extra("openvino", "This benchmark")

    def in_onnxruntime(session: Any, images: Tensor) -> Any:
        return session.run(None, {session.get_inputs()[0].name: images.numpy()})[0]

    def in_openvino(compiled: Any, images: Tensor) -> Any:
        return compiled(images.numpy())[0]

    contenders: Contenders = {}
    for precision, path in graphs.items():
        contenders[f"ONNX Runtime, {precision}"] = partial(in_onnxruntime, onnxruntime.InferenceSession(path))
    for precision in FLOATS:
        settings = {"INFERENCE_PRECISION_HINT": {"fp32": "f32", "bf16": "bf16"}[precision]}
        compiled = openvino.Core().compile_model(graphs["fp32"], "CPU", settings)
        contenders[f"OpenVINO, {precision}"] = partial(in_openvino, compiled)
    return contenders


def main(model: str = DEFAULT_CLASSIFIER, rounds: int = 9, out: Path = RESULTS) -> None:
    reference = vit.load(model)
    images = torch.rand(max(BATCHES), 3, *reference.preprocessing.size) * 2 - 1
    with TemporaryDirectory() as folder:
        contenders = ours(model) | peers(write_graphs(model, images, Path(folder)))

    with torch.no_grad():
        exact = reference(images)
    rows: dict[str, dict[str, Any]] = {}
    for name, contender in contenders.items():
        logits = torch.as_tensor(inference(contender, images)())
        rows[name] = {"error": ((logits - exact).norm() / exact.norm()).item(), "ms": {}}
    for batch in BATCHES:
        calls = {name: inference(contender, images[:batch]) for name, contender in contenders.items()}
        for name, seconds in take_turns(calls, rounds, PAUSE).items():
            rows[name]["ms"][str(batch)] = 1000 * seconds

    machine = describe_machine(torch.device("cpu"))
    for library in ("onnxruntime", "openvino"):
        machine["versions"][library] = version(library)
    results = {"model": model, "results": rows}
    headings, cells = runtimes(results)
    table(headings, list(cells))
    save("runtimes", results, out, machine)


if __name__ == "__main__":
    typer.run(main)
