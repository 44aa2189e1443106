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
CPU = torch.cpu.get_capabilities()  # its name, and which instructions it has
# The instructions, on x86 and on Arm, without which a CPU has to emulate a half precision.
HALF_INSTRUCTIONS = {
    "bf16": ("avx512_bf16", "amx_bf16", "bf16"),
    "fp16": ("avx512_fp16", "amx_fp16", "fp16_arith"),
}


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
        warn_if_emulated(PRECISIONS[name], device)
        return PRECISIONS[name]
    if name == "int8":
        raise ValueError(
            f"int8 serves only to predict, evaluate or embed: choose from auto, {', '.join(PRECISIONS)}"
        )
    if name != "auto":
        raise ValueError(f"unknown precision {name!r}: choose from auto, {', '.join(PRECISIONS)}")
    if device.type != "cuda":
        return torch.float32
    major, _ = torch.cuda.get_device_capability(device)
    if major >= 8:  # Ampere and later
        return torch.bfloat16
    return torch.float16 if major == 7 else torch.float32  # Volta and Turing had the first tensor cores.


def inference_precision(name: str, device: torch.device) -> torch.dtype:
    """`choose_precision` for a job that needs only a model's outputs. It may be int8 too."""
    if name not in ("auto", "int8", *PRECISIONS):
        raise ValueError(f"unknown precision {name!r}: choose from auto, {', '.join(PRECISIONS)}, int8")
    if name != "int8":
        return choose_precision(name, device)
    if device.type != "cpu":
        raise ValueError("int8 runs on a CPU: give --device cpu, or leave a GPU its own half precision")
    if not (torch.backends.mkldnn.is_available() and CPU.get("avx2")):
        raise ValueError(
            "int8 needs an Intel or AMD processor with AVX2. On others it would be slower than fp32"
        )
    return torch.int8


def cpu_has(half_precision: str) -> bool:
    return any(CPU.get(instruction) for instruction in HALF_INSTRUCTIONS[half_precision])


def warn_if_emulated(dtype: torch.dtype, device: torch.device) -> None:
    for name in HALF_INSTRUCTIONS:
        if dtype == PRECISIONS[name] and device.type == "cpu" and not cpu_has(name):
            message = (
                f"this processor has no {name} instructions: --precision fp32 is faster than {name} here"
            )
            warnings.warn(message, stacklevel=1)


def send(x: Tensor, device: torch.device) -> Tensor:
    """`x.to(device)`. From the CPU it goes by pinned memory, so Python need not wait for the GPU's earlier work."""
    if device.type != "cuda" or x.is_cuda:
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
