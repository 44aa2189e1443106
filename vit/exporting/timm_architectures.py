"""For each family, the name under which timm builds it and the arguments that give it our sizes."""

import re
from collections.abc import Callable
from typing import Any

from vit.checkpoints.from_timm import ARGUMENTS
from vit.exporting.stock import one_mlp_ratio, refuse, refuse_odd_swin
from vit.extras import import_extra
from vit.variants.catalogue import own_config

PURPOSE = "exporting to timm"

Architecture = tuple[str, dict[str, Any]]


def _nearest(config: Any, pattern: str) -> str:
    """Of timm's names that match, the one whose sizes are most like these. The arguments override them all."""
    names = [name for name in import_extra("timm", PURPOSE).list_models() if re.fullmatch(pattern, name)]

    def likeness(name: str) -> int:
        return sum(getattr(config, field, None) == value for field, value in vars(own_config(name)).items())

    return max(filter(own_config, names), key=likeness)


def _arguments(config: Any, *names: str) -> dict[str, Any]:
    """Those that are a field of ours under another name."""
    names = ("img_size", "proj_drop_rate", "attn_drop_rate", "drop_path_rate", *names)
    return {name: getattr(config, ARGUMENTS[name]) for name in names}


def _vit_arguments(config: Any) -> dict[str, Any]:
    arguments = _arguments(config, "patch_size", "embed_dim", "depth", "num_heads")
    ratio = config.hidden_dim / config.dim
    if int(ratio * config.dim) < config.hidden_dim:  # timm rounds down.
        ratio = (config.hidden_dim + 0.5) / config.dim
    if config.activation != "gelu":
        arguments["act_layer"] = config.activation
    return arguments | {"mlp_ratio": ratio}


def _refuse_bare_distilled(config: Any) -> None:
    refuse({"a model with a distillation token and no head": not config.num_classes})


def _vit(config: Any) -> Architecture:
    return _nearest(config, r"vit_[a-z]+_patch\d+_\d+"), _vit_arguments(config)


def _deit(config: Any) -> Architecture:
    _refuse_bare_distilled(config)
    return _nearest(config, r"deit_\w+_distilled_\w+"), _vit_arguments(config)


def _dinov2(config: Any) -> Architecture:
    # With init_values of 0, timm would leave the scales out.
    arguments = _vit_arguments(config) | {"init_values": config.layer_scale or 1.0}
    if not config.registers:
        return _nearest(config, r"vit_[a-z]+_patch14_dinov2"), arguments
    return _nearest(config, r"vit_[a-z]+_patch14_reg4_dinov2"), arguments | {"reg_tokens": config.registers}


def _clip(config: Any) -> Architecture:
    refuse(
        {
            "a CLIP that reads the mean patch": config.pool_patches,
            "a CLIP with a projection and no head": config.projection and not config.num_classes,
        }
    )
    if config.quick_gelu:
        return "vit_base_patch16_clip_quickgelu_224", _vit_arguments(config) | {"act_layer": "quick_gelu"}
    return "vit_base_patch16_clip_224", _vit_arguments(config)


def _siglip(config: Any) -> Architecture:
    name = "vit_base_patch16_siglip_224" if config.attention_pool else "vit_base_patch16_siglip_gap_224"
    return name, _vit_arguments(config)


def _cait(config: Any) -> Architecture:
    refuse({f"a CaiT with {config.activation}": config.activation != "gelu"})
    arguments = _vit_arguments(config) | {"init_values": config.layer_scale}
    return _nearest(config, r"cait_\w+"), arguments | {"mlp_ratio_token_only": arguments["mlp_ratio"]}


def _swin(config: Any) -> Architecture:
    refuse_odd_swin(config, pad_before_shift=False)
    arguments = _arguments(config, "patch_size", "depths", "num_heads", "window_size")
    arguments |= {"embed_dim": config.dims[0], "mlp_ratio": config.mlp_ratios or 4}
    return _nearest(config, r"swin_\w+"), arguments


def _pit(config: Any) -> Architecture:
    if config.distilled:
        _refuse_bare_distilled(config)
    arguments = _arguments(config) | {
        "stride": config.patch_size,
        "patch_size": 2 * config.patch_size,
        "base_dims": [dim // heads for dim, heads in zip(config.dims, config.heads)],
        "depth": config.depths,
        "heads": config.heads,
        "mlp_ratio": one_mlp_ratio(config),
    }
    return _nearest(config, r"pit_[a-z]+_distilled_224" if config.distilled else r"pit_[a-z]+_224"), arguments


def _coat_arguments(config: Any) -> dict[str, Any]:
    refuse({"a CoaT that has not four stages of eight heads": config.heads != (8, 8, 8, 8)})
    return _arguments(config, "patch_size") | {
        "embed_dims": config.dims,
        "serial_depths": config.depths,
        "mlp_ratios": config.mlp_ratios or (4, 4, 4, 4),
    }


def _coat(config: Any) -> Architecture:
    return _nearest(config, r"coat_lite_\w+"), _coat_arguments(config)


def _coat_parallel(config: Any) -> Architecture:
    arguments = _coat_arguments(config) | {
        "parallel_depth": config.parallel_depth,
        "global_pool": "avg" if config.pool_patches else "token",
    }
    return _nearest(config, r"coat_(tiny|mini)"), arguments  # timm's coat_small takes no sizes as arguments.


def _crossvit(config: Any) -> Architecture:
    refuse({"a CrossViT for images that are not square": len(set(config.image_shape)) > 1})
    side = config.image_shape[0]
    arguments = _arguments(config, "num_heads") | {
        "img_scale": (1.0, (config.coarse_size + 0.5) / side),  # timm rounds down.
        "patch_size": (config.patch_size, config.coarse_patch_size),
        "embed_dim": config.dims,
        "depth": [(*config.depths, 0)] * config.rounds,  # With 0, a visit is attention alone.
        "mlp_ratio": (*(config.mlp_ratios or (4, 4)), 1),
    }
    return _nearest(
        config, r"crossvit_\d+_dagger_\d+" if config.conv_stem else r"crossvit_\d+_240"
    ), arguments


ARCHITECTURES: dict[str, Callable[[Any], Architecture]] = {
    "vit": _vit,
    "cait": _cait,
    "clip": _clip,
    "coat": _coat,
    "coat_parallel": _coat_parallel,
    "crossvit": _crossvit,
    "deit": _deit,
    "dinov2": _dinov2,
    "pit": _pit,
    "siglip": _siglip,
    "swin": _swin,
    "timm": lambda config: (config.architecture, dict(config.arguments)),
}
