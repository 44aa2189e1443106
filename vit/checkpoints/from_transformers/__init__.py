"""transformers' checkpoints, in our terms. Each kind of model has a file, which fills in a `ModelType`."""

from collections.abc import Callable
from typing import Any

from vit.checkpoints.from_transformers import clip, deit, dinov2, siglip, swin, vit
from vit.checkpoints.from_transformers.model_type import ModelType
from vit.checkpoints.from_transformers.problem_types import task_in
from vit.checkpoints.from_transformers.processors import read_preprocessing
from vit.checkpoints.source import Description, Source
from vit.checkpoints.weights import Weights, add_zero_qkv_biases
from vit.registry import all_tasks

# By the `model_type` in config.json. A task reads those of its own models: see `Task.transformers_readers`.
MODEL_TYPES: dict[str, ModelType] = {
    "vit": vit.VIT,
    "deit": deit.DEIT,
    "dinov2": dinov2.DINOV2,
    "dinov2_with_registers": dinov2.WITH_REGISTERS,
    "swin": swin.SWIN,
    "clip": clip.CLIP,
    "clip_vision_model": clip.VISION,
    "siglip": siglip.SIGLIP,
    "siglip_vision_model": siglip.VISION,
}


def describe(source: Source, settings: dict[str, Any]) -> Description:
    name = settings["model_type"]
    if name in MODEL_TYPES:
        return describe_as(MODEL_TYPES[name], source, settings)
    readers = {kind: read for task in all_tasks() for kind, read in task.transformers_readers.items()}
    if name not in readers:
        raise ValueError(
            f"unsupported model type {name!r}: supported are {', '.join([*MODEL_TYPES, *readers])}. "
            "Most other networks load from timm's checkpoints, such as timm/resnet50.a1_in1k"
        )
    return readers[name](source, settings)


def describe_as(model_type: ModelType, source: Source, settings: dict[str, Any]) -> Description:
    config, labels, read_weights = read_model(model_type, source, settings)
    preprocessing = read_preprocessing(source, model_type, config)
    return Description(config, labels, preprocessing, read_weights, task_in(settings, len(labels)))


def read_model(
    model_type: ModelType, source: Source, settings: dict[str, Any]
) -> tuple[Any, list[str], Callable[[], Weights]]:
    """Our config, the labels, and a function that reads the weights under our names."""
    settings = model_type.defaults | settings | {"architecture": _architecture(model_type, settings)}
    labels = _labels(model_type, settings)
    config = model_type.config(settings, len(labels))

    def read_weights() -> Weights:
        weights = model_type.our_weights(source.weights(skip=model_type.is_unused), config)
        return weights if settings.get("qkv_bias", True) else add_zero_qkv_biases(weights)

    return config, labels, read_weights


def _architecture(model_type: ModelType, settings: dict[str, Any]) -> str:
    """The class that saved the checkpoint."""
    architecture, *others = settings.get("architectures") or model_type.architectures[:1]
    if others or architecture not in model_type.architectures:
        named = ", ".join([architecture, *others])
        raise ValueError(
            f"unsupported architecture {named}: supported are {', '.join(model_type.architectures)}"
        )
    return architecture


def _labels(model_type: ModelType, settings: dict[str, Any]) -> list[str]:
    if not any(part in settings["architecture"] for part in model_type.labelled):
        return []
    names = settings.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}  # The default is not saved.
    return [str(names[str(index)]) for index in range(len(names))]
