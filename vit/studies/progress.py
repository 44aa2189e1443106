"""The methods that a cross-validation has finished, in one file that is replaced in one step.

It holds each method's held-out logits, from which the whole report can be written again.
"""

import json
from pathlib import Path
from typing import Any

from safetensors import safe_open
from torch import Tensor

from vit.files import require_empty, write_tensors
from vit.training import feature_cache
from vit.training.resume import check_settings, naming_failures

FINISHED = "finished-methods.safetensors"
VERSION = 1


def check_folder(out: Path, resume: bool) -> None:
    """Refuse a folder in which anything could be lost."""
    if not (out / FINISHED).exists():
        require_empty(out, apart_from=[f"{feature_cache.FILE}*"])  # --cache may name this folder.
    elif not resume:
        raise FileExistsError(
            f"{out} is not empty: continue its cross-validation with --resume, or choose another folder"
        )


def write(out: Path, settings: dict[str, Any], logits: dict[str, Tensor]) -> None:
    notes = {"format_version": VERSION, "methods": list(logits), "settings": settings}
    write_tensors(out / FINISHED, logits, {"notes": json.dumps(notes)})


def was_frozen(out: Path) -> bool | None:
    """Whether the study in `out` has a frozen backbone. None if there is no study."""
    path = out / FINISHED
    if not path.exists():
        return None
    with naming_failures(path), safe_open(path, "pt") as file:
        return bool(_notes(file)["settings"]["freeze"])


def _notes(file: safe_open) -> dict[str, Any]:
    notes = json.loads((file.metadata() or {})["notes"])
    if notes["format_version"] > VERSION:
        raise ValueError("it is from a newer version: upgrade vit-from-scratch")
    return notes


def read(out: Path, settings: dict[str, Any], shape: tuple[int, int]) -> dict[str, Tensor]:
    """The finished methods in their order, provided that they were trained with these settings."""
    path = out / FINISHED
    if not path.exists():
        return {}
    with naming_failures(path), safe_open(path, "pt") as file:
        notes = _notes(file)
        check_settings(notes["settings"], settings)
        logits = {method: file.get_tensor(method).clone() for method in notes["methods"]}
        if any(own.shape != shape or not own.isfinite().all() for own in logits.values()):
            raise ValueError("its predictions do not fit this data")
    return logits
