"""What the benchmarks share: how contenders are timed, and what is recorded beside the figures."""

import json
import os
import platform
import re
import statistics
from collections.abc import Callable
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from vit.data.tables import read_table
from vit.devices import choose_device
from vit_kernels.timing import mean_seconds

RESULTS = Path(__file__).parent / "results"
DEVICE = choose_device()
ON_GPU = DEVICE.type == "cuda"
PASSES = ("forward", "forward + backward")

# Bytes and FLOPs a second that a card sustains; the H200's bytes are its data sheet's.
# Other cards get no floor.
PEAKS = {"H100": (3.0e12, 800e12), "H200": (4.8e12, 800e12)}
PEAK = next((peak for card, peak in PEAKS.items() if ON_GPU and card in torch.cuda.get_device_name()), None)


def machine() -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return {
        "gpu": torch.cuda.get_device_name() if DEVICE.type == "cuda" else None,
        "cpu": name[1] if name else platform.processor(),
        "cores": os.cpu_count(),
        "versions": {package: _version(package) for package in ("torch", "triton", "timm", "transformers")},
    }


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def save(question: str, results: dict[str, Any], folder: Path = RESULTS) -> Path:
    """Write `<question>-gpu.json` or `-cpu.json`. A plot goes beside it, under the same name."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{question}-{'gpu' if DEVICE.type == 'cuda' else 'cpu'}.json"
    rounded = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.5g}"))
    path.write_text(json.dumps({"machine": machine(), **rounded}, indent=1) + "\n")
    print(f"wrote {path}")
    return path


def take_turns(calls: dict[str, Callable[[], object]], rounds: int = 5) -> dict[str, float]:
    """Each call's median seconds. They alternate, so that a slow minute falls on all of them."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for call in calls.values():
        for _ in range(3 if DEVICE.type == "cuda" else 1):  # A CUDA graph is recorded on the third call.
            call()
    for _ in range(rounds):
        for name, call in calls.items():
            times[name].append(mean_seconds(call, DEVICE, at_least=0.1))
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def labelled_photos(folder: Path) -> tuple[list[str], list[int]]:
    """The paths and class numbers in FOLDER/labels.csv, which has the columns `file` and `class_index`."""
    table = read_table(folder / "labels.csv")
    return [str(folder / name) for name in table["file"]], list(map(int, table["class_index"]))


def training_step(
    model: nn.Module, images: Tensor, forward: Callable[[Tensor], Tensor] | None = None
) -> Callable[[], None]:
    """Forward, backward and fused AdamW; on a GPU under bf16 autocast."""
    optimizer = torch.optim.AdamW(model.train().parameters(), 1e-5, fused=True)
    labels = torch.zeros(len(images), dtype=torch.long, device=DEVICE)

    def step() -> None:
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=DEVICE.type == "cuda"):
            loss = nn.functional.cross_entropy((forward or model)(images), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def inference(model: Callable[[Tensor], object], images: Tensor) -> Callable[[], object]:
    return torch.inference_mode()(lambda: model(images))
