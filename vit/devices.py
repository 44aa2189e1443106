"""Where a job runs, and in which precision: what `--device` and `--precision` mean."""

import re
import warnings
from contextlib import suppress
from pathlib import Path

import psutil
import torch
from torch import Tensor

from vit.diagnosis import compiler_problem, gpu_problem

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """By default an NVIDIA GPU if one works, and else the CPU. A device that is named is given or refused."""
    name = str(name)
    if not re.fullmatch(r"auto|cpu|mps|cuda(:(0|[1-9]\d?))?", name):
        raise ValueError(f"unknown device {name!r}: choose from auto, cpu, cuda, cuda:N, mps")
    if name == "mps" and not torch.backends.mps.is_available():
        raise ValueError("cannot use mps: PyTorch finds no Apple GPU")
    if name in ("cpu", "mps"):
        return torch.device(name)

    gpu = torch.device("cuda" if name == "auto" else name)
    problem = gpu_problem(gpu)
    if problem is None and torch.cuda.is_available():
        if problem := compiler_problem(gpu):
            warnings.warn(problem, stacklevel=1)
        return gpu
    if name != "auto":
        raise ValueError(f"cannot use {name}: {problem or 'PyTorch finds no NVIDIA GPU'}")
    if problem:
        warnings.warn(f"running on the CPU, because {problem}", stacklevel=1)
    return torch.device("cpu")


def choose_precision(name: str, device: torch.device) -> torch.dtype:
    """By default the half precision that a GPU has tensor cores for, and fp32 elsewhere."""
    if name in PRECISIONS:
        return PRECISIONS[name]
    if name != "auto":
        raise ValueError(f"unknown precision {name!r}: choose from auto, {', '.join(PRECISIONS)}")
    if device.type != "cuda":
        return torch.float32
    major, _ = torch.cuda.get_device_capability(device)
    if major >= 8:  # Ampere and later
        return torch.bfloat16
    return torch.float16 if major == 7 else torch.float32  # Volta and Turing had the first tensor cores.


def send(x: Tensor, device: torch.device) -> Tensor:
    """`x.to(device)` for a CPU tensor. From pinned memory, Python need not wait for the GPU's earlier work."""
    if device.type != "cuda":
        return x.to(device)
    return x.pin_memory().to(device, non_blocking=True)


def free_memory(gpu: torch.device) -> int:
    """The bytes that we can still use on an NVIDIA GPU, with those that PyTorch keeps for reuse."""
    unclaimed, _ = torch.cuda.mem_get_info(gpu)
    return unclaimed + torch.cuda.memory_reserved(gpu) - torch.cuda.memory_allocated(gpu)


def computer_memory() -> int:
    """The bytes of main memory, or the limit of the container that we run in."""
    total: int = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # Only Linux has the file, and with no limit it says "max".
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def require_memory(needed: int, what: str, cure: str) -> None:
    """Refuse before the memory is taken: a system that runs out of it freezes, or kills us without a word."""
    if needed > (total := computer_memory()):
        raise ValueError(
            f"{what} needs at least {needed / 2**30:,.1f} GiB of memory, "
            f"and this computer has {total / 2**30:,.1f}: {cure}"
        )
