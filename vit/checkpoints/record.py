"""How a checkpoint keeps `Classifier.learned_from`: in the header of its weights, so the two are never parted."""

from pathlib import Path

from safetensors import safe_open

KEY = "learned_from"
TRAINED_ON = "trained-on.txt"  # A run folder has the record as a file too. In format 1 it had only that.


def as_metadata(record: frozenset[str]) -> dict[str, str]:
    return {KEY: " ".join(sorted(record))}


def read_trained_on(folder: Path) -> list[str]:
    """A folder that holds only a model has no such file."""
    path = folder / TRAINED_ON
    return path.read_text(encoding="utf-8").split() if path.is_file() else []


def read_record(weights: Path) -> frozenset[str]:
    with safe_open(weights, "pt") as file:
        metadata = file.metadata() or {}
    return frozenset(metadata[KEY].split() if KEY in metadata else read_trained_on(weights.parent))
