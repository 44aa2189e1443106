"""From a name or a config to a model."""

import warnings
from dataclasses import asdict, fields, is_dataclass, replace
from typing import Any

from torch import nn

from vit.model import Classifier, ViTConfig
from vit.variants.adaptable import AdaptableConfig
from vit.variants.catalogue import family_of, find_family, named_config


def create(name: str, **overrides: Any) -> Classifier:
    """A named architecture with random weights. The names are timm's; `overrides` are config fields."""
    return build(override(named_config(name), overrides))


def build(config: Any) -> Classifier:
    """The model that `config` describes, with random weights."""
    _, model_type = find_family(family_of(config))
    if config.num_classes or not runs_users_code(config):
        return model_type(config)

    # No classes means no head, though a user's variant may build one with no outputs.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Initializing zero-element tensors")
        model = model_type(config)
    model.head = nn.Identity()
    return model


def runs_users_code(config: Any) -> bool:
    """Whether the model is a user's own variant, or has one inside it as a backbone."""
    _, model_type = find_family(family_of(config))
    if not model_type.__module__.startswith("vit."):
        return True
    backbone = getattr(config, "backbone", None)
    return is_dataclass(backbone) and runs_users_code(backbone)


def is_adaptable(config: Any) -> bool:
    """Whether the model can be rebuilt with merged tokens, or with fewer heads and units."""
    return type(config) is ViTConfig or isinstance(config, AdaptableConfig)


def override(config: Any, changes: dict[str, Any]) -> Any:
    """A config with these fields changed.

    A setting that the textbook lacks, such as `positions`, turns a ViTConfig into an AdaptableConfig.
    """
    if type(config) is ViTConfig and not changes.keys() <= vars(config).keys():
        config = AdaptableConfig(**asdict(config))
    known = [field.name for field in fields(config)]
    if unknown := sorted(changes.keys() - known):
        raise ValueError(f"this model has no setting {', '.join(unknown)}: it has {', '.join(known)}")
    return replace(config, **changes)
