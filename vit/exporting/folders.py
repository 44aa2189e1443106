"""An export that is a folder: writing it, knowing it again, and putting it in place of an earlier one."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from vit.checkpoints.weights import Weights
from vit.files import MAKER, contents, new_token, write_tensors, write_text

WEIGHTS = "model.safetensors"
PROCESSOR = "preprocessor_config.json"
CONFIG = "config.json"
FILES = (WEIGHTS, PROCESSOR, CONFIG)  # A folder is a model once it has the last.
# The mark is in the header of the weights. In config.json, transformers would copy it to a fine-tuned model.
HEADER = {"format": "pt", "exported_by": MAKER}


def write_folder(folder: Path, weights: Weights, files: dict[str, Any]) -> None:
    """`files` has the contents of each JSON file, by name."""
    # Copies, since safetensors refuses tensors that share their memory.
    write_tensors(folder / WEIGHTS, {name: x.clone() for name, x in weights.items()}, HEADER)
    for name, settings in files.items():
        write_text(folder / name, json.dumps(settings, indent=2) + "\n")


def require_free(folder: Path) -> None:
    """Refuse anything but a new name, an empty folder, or a folder with an export of ours."""
    if folder.exists() and not folder.is_dir():
        raise FileExistsError(f"{folder} is a file, and this format is a folder: choose another name")
    if contents(folder) and not _is_ours(folder):
        raise FileExistsError(f"{folder} holds files that vit export did not write: choose another folder")
    if folder.exists() and not os.access(folder, os.W_OK):
        raise ValueError(f"cannot write {folder}: it is read-only")


def _is_ours(folder: Path) -> bool:
    try:
        with safe_open(folder / WEIGHTS, "pt") as file:
            return file.metadata() == HEADER
    except (SafetensorError, OSError):
        return False


@contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """Yields a draft to fill. Its files then take the place of the earlier export's, and other files stay."""
    folder = folder.resolve()
    # A file can be moved in one step only within one file system.
    is_sealed_off = os.path.ismount(folder) or not os.access(folder.parent, os.W_OK)
    home = folder if folder.exists() and is_sealed_off else folder.parent
    draft = home / f".{folder.name}.{new_token()}.partial"
    draft.mkdir()
    try:
        yield draft
        if folder.exists():
            _swap_files(draft, folder)
        else:
            draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _swap_files(draft: Path, folder: Path) -> None:
    """No reader ever finds the config of one export beside the weights of another."""
    earlier = draft / "earlier"
    earlier.mkdir()
    moves = [(folder / name, earlier / name) for name in reversed(FILES) if (folder / name).is_file()]
    moves += [(draft / name, folder / name) for name in FILES if (draft / name).is_file()]
    try:
        for source, target in moves:
            source.rename(target)
    except BaseException:
        for source, target in reversed(moves):
            if target.exists() and not source.exists():
                target.rename(source)
        raise
