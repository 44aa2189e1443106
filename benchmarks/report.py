"""What every benchmark records beside its figures, and where it puts them."""

import json
import os
import platform
import re
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import torch

from vit.inference import default_device

RESULTS = Path(__file__).parent / "results"
DEVICE = default_device()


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
