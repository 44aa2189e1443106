"""Architectures by name. Each variant is one short file, built from the parts in vit/model."""

import re
from dataclasses import fields, replace
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from vit.model import Classifier, ViT, ViTConfig
from vit.variants.cnn import CNN, CNNConfig
from vit.variants.conv_stem import ConvStemConfig, ConvStemViT
from vit.variants.dinov2 import DINOv2, DINOv2Config

# The name in a saved model's config.json -> its config and its model.
FAMILIES: dict[str, tuple[type, type[Classifier]]] = {
    "vit": (ViTConfig, ViT),
    "dinov2": (DINOv2Config, DINOv2),
    "conv_stem": (ConvStemConfig, ConvStemViT),
    "cnn": (CNNConfig, CNN),
}

SIZES: dict[str, dict[str, Any]] = {
    "tiny": {"dim": 192, "depth": 12, "heads": 3},
    "small": {"dim": 384, "depth": 12, "heads": 6},
    "base": {"dim": 768, "depth": 12, "heads": 12},
    "large": {"dim": 1024, "depth": 24, "heads": 16},
    "huge": {"dim": 1280, "depth": 32, "heads": 16},
}


def create(name: str, **overrides: Any) -> Classifier:
    """A named architecture with random weights. The names are timm's; `overrides` are config fields."""
    return build(override(named_config(name), overrides))


def override(config: Any, changes: dict[str, Any]) -> Any:
    known = [field.name for field in fields(config)]
    if unknown := sorted(changes.keys() - known):
        raise ValueError(f"this model has no setting {', '.join(unknown)}: it has {', '.join(known)}")
    return replace(config, **changes)


def named_config(name: str) -> Any:
    if name == "cnn":
        return CNNConfig()
    if name == "conv_stem_vit":
        return ConvStemConfig(
            image_size=32, patch_size=8, dim=96, depth=2, heads=3, mlp_ratio=2, num_classes=10
        )
    sizes = "|".join(SIZES)
    if match := re.fullmatch(rf"(?:vit|deit)_({sizes})_patch(\d+)_(\d+)(?:_miil)?", name):
        return ViTConfig(image_size=int(match[3]), patch_size=int(match[2]), **SIZES[match[1]])
    if match := re.fullmatch(r"vit_(small|base|large)_patch14_(reg4_)?dinov2", name):
        registers = 4 if match[2] else 0
        return DINOv2Config(
            image_size=518, patch_size=14, num_classes=0, registers=registers, **SIZES[match[1]]
        )
    raise ValueError(
        f"unsupported architecture {name!r}: names look like vit_base_patch16_224, vit_small_patch14_dinov2 or cnn"
    )


def family_of(config: Any) -> str:
    return next(family for family, (config_type, _) in FAMILIES.items() if type(config) is config_type)


def build(config: Any) -> Classifier:
    """The model that `config` describes, with random weights."""
    return FAMILIES[family_of(config)][1](config)


def skeleton(config: Any) -> Classifier:
    """The same on the meta device: its weights have shapes, but no values and no memory."""
    with torch.device("meta"), _NoNormalDraws():
        return build(config)


class _NoNormalDraws(TorchFunctionMode):
    """On the meta device these draw nothing, yet import all of torch.compile, which takes over a second."""

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs = kwargs or {}
        if func in (torch.nn.init.normal_, torch.Tensor.normal_):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs)
