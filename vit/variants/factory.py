"""From a name or a config to a model."""

from dataclasses import asdict, fields, replace
from typing import Any

from vit.model import Classifier, ViTConfig
from vit.variants.adaptable import AdaptableConfig
from vit.variants.catalogue import family_of, find_family, named_config


def create(name: str, **overrides: Any) -> Classifier:
    """A named architecture with random weights. The names are timm's; `overrides` are config fields."""
    return build(override(named_config(name), overrides))


def build(config: Any) -> Classifier:
    """The model that `config` describes, with random weights."""
    _, model_type = find_family(family_of(config))
    return model_type(config)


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
