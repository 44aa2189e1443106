"""Our own format: config.json, which names the safetensors file beside it.

Two files cannot be replaced in one step. So every save writes its weights under a new name and
then replaces config.json, which is one atomic rename: a reader finds the old model or the new.
"""

import json
import secrets
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from vit.checkpoints.migrations import rename_weights
from vit.checkpoints.source import Description, Source
from vit.checkpoints.weights import Weights, weights_mismatch
from vit.files import PathLike, write_tensors, write_text
from vit.model import Classifier
from vit.preprocessing import Preprocessing
from vit.speed.acceleration import unwrapped
from vit.variants import family_of, skeleton
from vit.variants.catalogue import find_family

FORMAT = "vit-from-scratch"
FORMAT_VERSION = 2


def save(model: Classifier, folder: PathLike) -> None:
    """Write the model to `folder`. It may replace a model saved by this function, and nothing else."""
    model = unwrapped(model)
    folder = Path(folder).expanduser()
    check_loadable(model)
    previous = _previous_weights(folder)
    weights = folder / f"weights-{secrets.token_hex(4)}.safetensors"
    settings = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "family": family_of(model.config),
        "config": asdict(model.config),
        "preprocessing": asdict(model.preprocessing),
        "weights": weights.name,
        "labels": list(model.labels),
    }
    text = json.dumps(settings, indent=2)

    folder.mkdir(parents=True, exist_ok=True)
    write_tensors(weights, model.state_dict())
    try:
        write_text(folder / "config.json", text)
    except OSError:
        weights.unlink()
        raise
    if previous:
        previous.unlink(missing_ok=True)


def remove_orphans(folder: Path) -> None:
    """Delete weights that a killed save left behind. Only for a folder that nobody else is writing to."""
    for path in set(folder.glob("weights-????????.safetensors")) - {_previous_weights(folder)}:
        path.unlink()


def describe(source: Source, settings: dict[str, Any]) -> Description:
    if settings["format_version"] > FORMAT_VERSION:
        raise ValueError(f"it has format version {settings['format_version']}: upgrade vit-from-scratch")
    config_type, _ = find_family(settings["family"])
    return Description(
        config_type(**settings["config"]),
        settings["labels"],
        Preprocessing(**settings["preprocessing"]),
        lambda: _read_weights(source, settings),
    )


def _read_weights(source: Source, settings: dict[str, Any]) -> Weights:
    weights = source.weights(settings["weights"])
    return rename_weights(weights) if settings["format_version"] == 1 else weights


def check_loadable(model: Classifier) -> None:
    """A model that was edited by hand and no longer fits its config must not replace a good one."""
    if len(model.labels) != model.config.num_classes:
        raise ValueError(f"the model has {len(model.labels)} labels for {model.config.num_classes} classes")
    loaded = skeleton(_as_stored(model.config))
    if mismatch := weights_mismatch(loaded, model.state_dict()) or _layer_mismatch(loaded, model):
        raise ValueError(
            f"the model no longer fits model.config, so it could not be loaded again: {mismatch}. "
            "To keep such a change, make it a variant with vit.register"
        )
    if lost := _unsaved_tensor(loaded):
        raise ValueError(f"{lost} would not be saved: make it a parameter or a persistent buffer")


def _as_stored(config: Any) -> Any:
    """The config as it would come back from config.json."""
    config_type, _ = find_family(family_of(config))
    try:
        return config_type(**json.loads(json.dumps(asdict(config))))
    except TypeError as error:
        raise ValueError(f"{type(config).__name__} cannot be stored as JSON: {error}") from error


def _unsaved_tensor(loaded: nn.Module) -> str | None:
    """A tensor that the model makes when it is built, and that loading would leave without values."""
    saved = loaded.state_dict().keys()
    for path, layer in loaded.named_modules():
        for name, value in (vars(layer) | dict(layer.named_buffers(recurse=False))).items():
            full_name = f"{path}.{name}" if path else name
            if isinstance(value, Tensor) and value.is_meta and full_name not in saved:
                return full_name
    return None


def _layer_mismatch(loaded: nn.Module, model: nn.Module) -> str | None:
    """The first layer that would come back as another. The weights alone do not show a swapped activation."""
    expected = dict(loaded.named_modules(remove_duplicate=False))
    for name, layer in model.named_modules(remove_duplicate=False):
        found, wanted = _describe_layer(layer), _describe_layer(expected.get(name))
        if found != wanted:
            return f"{name or 'the model'} is {found}, and would load as {wanted}"
        if (
            type(layer).__module__ != type(expected[name]).__module__
        ):  # a subclass that kept its parent's name
            return f"{name or 'the model'} is {found}, and would load as the one in {type(expected[name]).__module__}"
    return None


def _describe_layer(layer: nn.Module | None) -> str:
    if layer is None:
        return "nothing"
    settings = "" if isinstance(layer, nn.Dropout) else layer.extra_repr()  # Dropout changes no prediction.
    return f"{type(layer).__name__}({settings})"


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
