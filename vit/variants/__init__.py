"""Architectures by name. Each variant is one short file, built from the parts in vit/model.

deit.py       a token that learns from a teacher       localvit.py   a convolutional feed-forward
cait.py       depth: LayerScale, class attention       deepvit.py    re-attention
pit.py        pooling between stages                   t2t.py        tokens-to-token
swin.py       shifted windows                          crossvit.py   two patch sizes
coat.py       attention in linear time                 dinov2.py     registers
conv_stem.py  early convolutions                       cnn.py        no attention at all

positions.py, merging.py and pruning.py change a plain ViT, through adaptable.py.
"""

import re
from dataclasses import asdict, fields, replace
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from vit.model import Classifier, ViT, ViTConfig, set_backend
from vit.model.patches import to_image
from vit.model.positions import split_prefix
from vit.model.recorder import SILENT
from vit.variants import cait, cnn, coat, conv_stem, crossvit, deepvit, deit, dinov2, localvit, pit, swin, t2t
from vit.variants.adaptable import Adaptable, AdaptableConfig
from vit.variants.stages import Staged, minis
from vit_kernels.layers import Switchable

# The name in a saved model's config.json -> its config and its model.
FAMILIES: dict[str, tuple[type, type[Classifier]]] = {
    "vit": (ViTConfig, ViT),
    "adaptable": (AdaptableConfig, Adaptable),
    "cait": (cait.CaiTConfig, cait.CaiT),
    "cnn": (cnn.CNNConfig, cnn.CNN),
    "coat": (coat.CoaTConfig, coat.CoaT),
    "conv_stem": (conv_stem.ConvStemConfig, conv_stem.ConvStemViT),
    "crossvit": (crossvit.CrossViTConfig, crossvit.CrossViT),
    "deepvit": (deepvit.DeepViTConfig, deepvit.DeepViT),
    "deit": (deit.DeiTConfig, deit.DeiT),
    "dinov2": (dinov2.DINOv2Config, dinov2.DINOv2),
    "localvit": (localvit.LocalViTConfig, localvit.LocalViT),
    "pit": (pit.PiTConfig, pit.PiT),
    "swin": (swin.SwinConfig, swin.Swin),
    "t2t": (t2t.T2TConfig, t2t.T2T),
}

NAMED: dict[str, Any] = minis("vit", ViTConfig)
for _module in (cait, cnn, coat, conv_stem, crossvit, deepvit, deit, localvit, pit, swin, t2t):
    NAMED |= _module.NAMED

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
    if type(config) is ViTConfig and not changes.keys() <= vars(config).keys():
        config = AdaptableConfig(
            **asdict(config)
        )  # the same model, with the settings that the textbook lacks
    known = [field.name for field in fields(config)]
    if unknown := sorted(changes.keys() - known):
        raise ValueError(f"this model has no setting {', '.join(unknown)}: it has {', '.join(known)}")
    return replace(config, **changes)


def named_config(name: str) -> Any:
    if name in NAMED:
        return NAMED[name]
    sizes = "|".join(SIZES)
    if match := re.fullmatch(rf"(?:vit|deit)_({sizes})(_distilled)?_patch(\d+)_(\d+)(?:_miil)?", name):
        config_type = deit.DeiTConfig if match[2] else ViTConfig
        return config_type(image_size=int(match[4]), patch_size=int(match[3]), **SIZES[match[1]])
    if match := re.fullmatch(r"vit_(small|base|large)_patch14_(reg4_)?dinov2", name):
        registers = 4 if match[2] else 0
        return dinov2.DINOv2Config(
            image_size=518, patch_size=14, num_classes=0, registers=registers, **SIZES[match[1]]
        )
    related = [known for known in NAMED if known.startswith(name[:3])]
    examples = related or ["vit_base_patch16_224", "swin_tiny_patch4_window7_224", "pit_mini_32", "cnn"]
    raise ValueError(f"unsupported architecture {name!r}: names look like {', '.join(examples)}")


def feature_map(model: Classifier, images: Tensor) -> tuple[Tensor, Tensor]:
    """From one pass, a vector for each image and one for each place: (batch, dim), (batch, dim, rows, columns)."""
    if isinstance(model, Staged):
        tokens, grid = model.encode_on_grid(images, SILENT)
        vector = model.pool(tokens)
    elif isinstance(model, ViT):
        tokens, grid = model.encode(images), model.patch_embed.grid(images)
        vector = tokens[:, 0]
    else:
        raise ValueError(f"a {type(model).__name__} model has no map of features to show")
    return vector, to_image(split_prefix(tokens, grid)[1], grid)


def family_of(config: Any) -> str:
    for family, (config_type, _) in FAMILIES.items():
        if type(config) is config_type:
            return family
    raise ValueError(f"{type(config).__name__} is not the config of any model that can be built or loaded")


def build(config: Any) -> Classifier:
    """The model that `config` describes, with random weights."""
    return FAMILIES[family_of(config)][1](config)


def skeleton(config: Any) -> Classifier:
    """The same on the meta device: its weights have shapes, but no values and no memory."""
    with torch.device("meta"), _NoNormalDraws():
        return build(config)


def rebuilt(model: Classifier, changes: dict[str, Any], weights: dict[str, Tensor]) -> Classifier:
    """A new model with these changes to the config and copies of these weights, otherwise like `model`."""
    new = skeleton(override(model.config, changes))
    new.load_state_dict({name: tensor.clone() for name, tensor in weights.items()}, assign=True)
    new.labels, new.preprocessing = list(model.labels), model.preprocessing
    set_backend(new, next(part.backend for part in model.modules() if isinstance(part, Switchable)))
    return new.train(model.training)


def merge_tokens(model: Classifier, per_block: int) -> Classifier:
    """A copy of `model` that merges this many pairs of similar tokens in every block. It needs no training."""
    return rebuilt(model, {"merge": per_block}, model.state_dict())


class _NoNormalDraws(TorchFunctionMode):
    """On the meta device these draw nothing, yet import all of torch.compile, which takes over a second."""

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs = kwargs or {}
        if func in (torch.nn.init.normal_, torch.Tensor.normal_):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs)
