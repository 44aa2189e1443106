"""What the benchmarks share: the device, how contenders are timed, and how results are stored."""

import json
import os
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from vit.benchmarking.machine import describe_machine
from vit.benchmarking.measuring import kernel_is_native
from vit.benchmarking.workload import usable_memory
from vit.devices import choose_device, choose_precision
from vit_kernels.timing import mean_seconds

Results = dict[str, Any]
Table = tuple[list[str], Iterable[list[Any]]]  # its headings and its rows

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "benchmarks/results"
DEVICE = choose_device()
DTYPE = choose_precision("auto", DEVICE)  # bf16 on a GPU, but fp16 on a T4, and fp32 on a CPU
ON_GPU = DEVICE.type == "cuda"
NATIVE = kernel_is_native(DEVICE)
BYTES_PER_PROCESS = 3 * 2**30  # on the card: a CUDA context, and a test's tensors

Machine = dict[str, Any]


def processes() -> int:
    """How many can compile or test at once: one for each core, if the card has room for them."""
    return max(1, min(os.cpu_count() or 1, 16, usable_memory(DEVICE) // BYTES_PER_PROCESS))


@contextmanager
def plain_errors() -> Iterator[None]:
    """Bad input ends in one line and a non-zero status."""
    try:
        yield
    except (ValueError, OSError) as error:
        raise SystemExit(f"error: {error}") from error


def require_correct(row: dict[str, Any]) -> dict[str, Any]:
    if row.get("correct") is False:
        raise RuntimeError(f"the kernel's error is above its bound: {row['errors']}")
    return row


def is_pretend(machine: Machine) -> bool:
    """Whether its card is the one in tests/pretend."""
    return "Pretend" in (machine["gpu"] or "")


def result_path(question: str, folder: Path, machine: Machine) -> Path:
    """`<question>-gpu.json` or `-cpu.json`, in a folder that exists. A plot goes beside it."""
    if is_pretend(machine) and folder.resolve() == RESULTS:
        raise ValueError(f"a pretend card's times mean nothing, and are not stored in {RESULTS}")
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{question}-{'gpu' if machine['gpu'] else 'cpu'}.json"


def save(
    question: str, results: dict[str, Any], folder: Path = RESULTS, machine: Machine | None = None
) -> Path:
    """Write the results with the machine that they are from, which by default is this one."""
    machine = machine or describe_machine(DEVICE)
    path = result_path(question, folder, machine)
    rounded = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.5g}"))
    path.write_text(json.dumps({"machine": machine, **rounded}, indent=1) + "\n")
    print(f"wrote {path}")
    return path


def take_turns(calls: dict[str, Callable[[], object]], rounds: int = 5, pause: float = 0) -> dict[str, float]:
    """Each call's median seconds. They alternate, so that a slow minute falls on all of them."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for call in calls.values():
        for _ in range(3 if DEVICE.type == "cuda" else 1):  # A CUDA graph is recorded on the third call.
            call()
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(pause)
            times[name].append(mean_seconds(call, DEVICE, at_least=0.1))
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def labelled_photos(folder: Path) -> tuple[list[str], list[int]]:
    """The paths and class numbers in FOLDER/labels.csv, which has the columns `file` and `class_index`."""
    from vit.data.tables.sheets import (
        read_table,  # pandas is slow to import, and every worker imports this file
    )

    table = read_table(folder / "labels.csv")
    return [str(folder / name) for name in table["file"]], list(map(int, table["class_index"]))


def autocast() -> torch.autocast:
    """On a GPU to DTYPE, and on a CPU to nothing."""
    return torch.autocast(DEVICE.type, DTYPE if ON_GPU else None, enabled=ON_GPU)


def training_step(
    model: nn.Module, images: Tensor, forward: Callable[[Tensor], Tensor] | None = None
) -> Callable[[], None]:
    """Forward, backward and fused AdamW, under `autocast`."""
    optimizer = torch.optim.AdamW(model.train().parameters(), 1e-5, fused=True)
    labels = torch.zeros(len(images), dtype=torch.long, device=DEVICE)

    def step() -> None:
        with autocast():
            loss = nn.functional.cross_entropy((forward or model)(images), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def inference(model: Callable[[Tensor], object], images: Tensor) -> Callable[[], object]:
    return torch.inference_mode()(lambda: model(images))


def spread(runs: list[Results], name: str, digits: int) -> str:
    """The mean, and the standard deviation over the seeds."""
    values = [run[name] for run in runs]
    text = f"{statistics.mean(values):.{digits}f}"
    return f"{text} ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else text
