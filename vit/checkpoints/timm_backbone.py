"""Backbones that only timm can build: ResNets, EfficientNets and the rest."""

from typing import Any

from vit.checkpoints import from_timm
from vit.checkpoints.loading import is_architecture_name, naming_failures
from vit.checkpoints.source import Source
from vit.model import Classifier
from vit.variants import named_config, override
from vit.variants.timm_backbone import TimmBackbone, TimmConfig, import_timm


def is_foreign(name: str) -> bool:
    """Whether this architecture, or this timm checkpoint's, is one that we lack."""
    if not is_architecture_name(name):
        with naming_failures(name):
            settings = Source(name).json("config.json") or {}
            if "architecture" not in settings:
                return False
            name = str(settings["architecture"])
    try:
        named_config(name)
    except ValueError:
        return True
    return False


def load_timm_backbone(name: str, changes: dict[str, Any]) -> Classifier:
    """A checkpoint's weights, or random ones for a bare name. The file is read here, so timm opens none."""
    if fixed := changes.keys() - {"image_size", "channels"}:
        raise ValueError(f"{', '.join(sorted(fixed))} is not a setting that a timm model can change")
    if is_architecture_name(name):
        if "." in name:
            raise ValueError(f"for the pretrained weights of {name}, give timm/{name}")
        architecture, weights = name, None
        data = import_timm(name).get_pretrained_cfg(name).to_dict()
    else:
        with naming_failures(name):
            source = Source(name)
            settings = source.json("config.json") or {}
            # Any other argument could name a file for timm to unpickle.
            harmless = {"num_classes", "global_pool", *from_timm.IGNORED}
            if unknown := settings.get("model_args", {}).keys() - harmless:
                raise ValueError(f"unsupported model_args: {', '.join(sorted(unknown))}")
            architecture, data = settings["architecture"], settings.get("pretrained_cfg", settings)
            import_timm(architecture)
            weights = source.weights()

    with naming_failures(name):
        config = override(TimmConfig(architecture, data["input_size"][1:]), changes)
        try:
            backbone = TimmBackbone(config, weights)
        except RuntimeError as error:
            raise ValueError(
                f"its weights do not fit {architecture}: {' '.join(str(error).split())[:200]}"
            ) from error
        backbone.preprocessing = from_timm.preprocessing(data).at_size(config.image_shape)
    return backbone
