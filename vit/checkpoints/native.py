"""Our own format: config.json, which names the safetensors file beside it.

Two files cannot be replaced in one step. So every save writes its weights under a new name and
then replaces config.json, which is one atomic rename: a reader finds the old model or the new.
"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from vit.checkpoints.loadable import check_loadable
from vit.checkpoints.migrations import rename_weights
from vit.checkpoints.record import as_metadata
from vit.checkpoints.source import Description, Source
from vit.checkpoints.weights import Weights
from vit.files import TOKEN, PathLike, destination, new_token, write_tensors, write_text
from vit.model import Classifier
from vit.preprocessing import EARLIER_READING, Preprocessing
from vit.registry import TASKS
from vit.speed.acceleration import unwrapped
from vit.units import Units, units_of
from vit.variants import family_of
from vit.variants.catalogue import find_family

FORMAT = "vit-from-scratch"
FORMAT_VERSION = 2
OUR_WEIGHTS = f"weights-{TOKEN}.safetensors"
SAVED_AS = "saved_as"  # The weights' header has their file's name, which tells them from a user's copy.


def save(model: Classifier, folder: PathLike) -> None:
    """Write the model to `folder`. It may replace a model saved by this function, and nothing else."""
    if all((destination(folder) / name).exists() for name in ("run.json", "metrics.json")):
        raise FileExistsError(
            f"{folder} holds a finished run, whose scores and plots are of its own model: choose another folder"
        )
    write_model(model, folder)


def write_model(model: Classifier, folder: PathLike) -> None:
    """As `save`, for a run that owns the folder."""
    model = unwrapped(model)
    folder = destination(folder)
    check_loadable(model)
    previous = _previous_weights(folder)
    weights = folder / f"weights-{new_token()}.safetensors"
    settings = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "family": family_of(model.config),
        "config": asdict(model.config),
        "preprocessing": asdict(model.preprocessing),
        "weights": weights.name,
        "labels": list(model.labels),
        "task": model.task,
    }
    if units := units_of(model.head):
        settings["units"] = asdict(units)
    text = json.dumps(settings, indent=2)

    folder.mkdir(parents=True, exist_ok=True)
    write_tensors(weights, model.state_dict(), as_metadata(model.learned_from) | {SAVED_AS: weights.name})
    try:
        write_text(folder / "config.json", text)
    except OSError:
        weights.unlink()
        raise
    if previous and previous.match(OUR_WEIGHTS):  # An edited config.json may name a file of the user's.
        previous.unlink(missing_ok=True)


def remove_orphans(folder: Path) -> None:
    """Delete weights that a killed save left behind. Only for a folder that nobody else is writing to."""
    for path in set(folder.glob(OUR_WEIGHTS)) - {_previous_weights(folder)}:
        if _saved_as(path) == path.name:
            path.unlink()


def _saved_as(weights: Path) -> str | None:
    try:
        with safe_open(weights, "pt") as file:
            return (file.metadata() or {}).get(SAVED_AS)
    except (SafetensorError, OSError):
        return None


def describe(source: Source, settings: dict[str, Any]) -> Description:
    if settings["format_version"] > FORMAT_VERSION:
        raise ValueError(f"it has format version {settings['format_version']}: upgrade vit-from-scratch")
    task = settings.get("task")
    if task is not None and task not in TASKS:
        raise ValueError(f"it is for the unknown task {task!r}: upgrade vit-from-scratch")
    config_type, _ = find_family(settings["family"])
    return Description(
        config_type(**settings["config"]),
        settings["labels"],
        Preprocessing(**EARLIER_READING | settings["preprocessing"]),
        lambda: _read_weights(source, settings),
        task,
        Units(**settings["units"]) if "units" in settings else None,
    )


def _read_weights(source: Source, settings: dict[str, Any]) -> Weights:
    weights = source.weights(settings["weights"])
    return rename_weights(weights) if settings["format_version"] == 1 else weights


def _previous_weights(folder: Path) -> Path | None:
    path = folder / "config.json"
    if not path.exists():
        return None
    try:
        settings = json.loads(path.read_bytes())
        if settings["format"] == FORMAT:
            return Source(folder).find(settings["weights"])
    except (ValueError, KeyError, TypeError):
        pass
    raise FileExistsError(f"{path} belongs to something else: save to another folder")
