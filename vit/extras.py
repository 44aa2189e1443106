"""Libraries that only some jobs need. Each comes with an extra, and is imported through here."""

import os
import sys
from importlib import import_module
from typing import Any

# A library's module -> the extra that installs it.
EXTRAS = {
    "onnx": "onnx",
    "onnxruntime": "onnx",
    "onnxscript": "onnx",
    "openvino": "dev",
    "pillow_heif": "heic",
    "tensorboard": "tensorboard",
    "timm": "timm",
    "transformers": "transformers",
}


def import_extra(module: str, purpose: str) -> Any:
    """The library, with its telemetry off. If it is missing, the error says that `purpose` needs it."""
    switch_off_telemetry()
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        extra = EXTRAS[module]
        raise ValueError(
            f'{purpose} needs {module}: in the project\'s folder, run pip install ".[{extra}]"'
        ) from error


def switch_off_telemetry() -> None:
    """ONNX Runtime and OpenVINO report to their makers by default, as soon as they are imported."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # OpenVINO's own switch is a file in the user's home. Without this module, it uses a silent stand-in.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
