"""What is recorded beside every figure: the hardware, and the versions of the libraries."""

import os
import platform
import re
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import torch


def describe_machine(device: torch.device) -> dict[str, Any]:
    """`gpu` is None if the work ran on the CPU."""
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return {
        "gpu": _gpu_name(device),
        "cpu": model[1] if model else platform.processor() or platform.machine(),
        "cores": os.cpu_count(),
        "versions": {package: _version(package) for package in ("torch", "triton", "timm", "transformers")},
    }


def hardware_name(machine: dict[str, Any]) -> str:
    return machine["gpu"] or f"{machine['cores']} cores of an {machine['cpu']}"


def _gpu_name(device: torch.device) -> str | None:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return "Apple's GPU" if device.type == "mps" else None


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
