"""`vit.load`: recognise a checkpoint, build its model, and fill in every weight or none."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from vit.checkpoints import from_timm, from_transformers, native
from vit.checkpoints.fine_tuning import starting_from
from vit.checkpoints.record import read_record
from vit.checkpoints.source import CheckpointError, Description, DownloadError, Source
from vit.checkpoints.weights import weights_mismatch
from vit.files import PathLike
from vit.model import Classifier
from vit.variants import named_config
from vit.variants.skeletons import fill, skeleton_for


def load(name: PathLike, num_classes: int | None = None) -> Classifier:
    """The model in a folder or on the hub, on the CPU and in eval mode, with its labels and preprocessing.

    With `num_classes` it gets a fresh head for that many classes, or with 0 no head.
    """
    with naming_failures(name):
        model = _assemble(_describe(Source(name)))
    model.learned_from = find_record(name)
    if num_classes is None:
        return model
    model = model.without_pretraining_parts()
    dtype = next(model.parameters()).dtype
    return starting_from(model, {"num_classes": num_classes}, new_head=True).to(dtype).eval()


def is_architecture_name(name: str) -> bool:
    """Whether this is neither a hub name nor a path."""
    return "/" not in name and not Path(name).exists()


def find_config(name: str) -> Any:
    """The config of a checkpoint or of a named architecture. No weights are read."""
    if is_architecture_name(name):
        return named_config(name)
    with naming_failures(name):
        return _describe(Source(name)).config


def find_input_size(name: str) -> tuple[int, int]:
    """The size at which photos reach the model. DINOv2 has positions for 518 pixels, and is run at 224."""
    if is_architecture_name(name):
        return named_config(name).image_shape
    with naming_failures(name):
        return _describe(Source(name)).preprocessing.size


def find_record(name: PathLike) -> frozenset[str]:
    """A checkpoint's `learned_from`. Another library's checkpoint does not say what it learned from."""
    with naming_failures(name):
        source = Source(name)
        settings = _native_settings(source)
        weights = source.find(settings["weights"]) if settings else None
        return read_record(weights) if weights else frozenset()


def find_stored_task(name: PathLike) -> str | None:
    """The task that one of our own checkpoints names. No weights are read."""
    with naming_failures(name):
        return _native_settings(Source(name)).get("task")


def _native_settings(source: Source) -> dict[str, Any]:
    """Its config.json, or nothing if that is another library's."""
    settings = source.json("config.json")
    return settings if isinstance(settings, dict) and settings.get("format") == native.FORMAT else {}


@contextmanager
def naming_failures(name: PathLike) -> Iterator[None]:
    try:
        yield
    except DownloadError as error:
        raise DownloadError(f"cannot load {name}: {error}") from error
    except SafetensorError as error:
        raise CheckpointError(f"cannot load {name}: its weights file is damaged ({error})") from error
    except KeyError as error:
        raise CheckpointError(f"cannot load {name}: it lacks {error}") from error
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise CheckpointError(f"cannot load {name}: {error}") from error


def _describe(source: Source) -> Description:
    settings = source.json("config.json")
    if not isinstance(settings, dict):
        raise ValueError("it has no config.json that describes a model")
    if settings.get("format") == native.FORMAT:
        return native.describe(source, settings)
    if "model_type" in settings:
        return from_transformers.describe(source, settings)
    if "architecture" in settings:
        return from_timm.describe(source, settings)
    raise ValueError("its config.json is not one of ours, transformers' or timm's")


def _assemble(description: Description) -> Classifier:
    config, labels, preprocessing, read_weights, task, units = description
    if not isinstance(labels, list) or not all(isinstance(label, str) for label in labels):
        raise ValueError('its labels must be a list of names, such as ["cat", "dog"]')
    if len(labels) != config.num_classes:
        raise ValueError(f"it has {len(labels)} labels for {config.num_classes} classes")
    if units and len(units.means) != len(labels):
        raise ValueError(f"it has units for {len(units.means)} outputs, and {len(labels)} labels")
    weights = read_weights()
    model = skeleton_for(config, weights)
    model.set_task(task or model.task, units)
    if mismatch := weights_mismatch(model, weights):
        raise ValueError(mismatch)

    # Copies, because safetensors maps the file into memory and the file may change later.
    fill(model, weights)
    model.labels, model.preprocessing = labels, preprocessing
    model.pretrained = True
    return model.eval()
