"""timm's checkpoints, in our terms."""

from dataclasses import asdict
from functools import partial
from typing import Any

from vit.checkpoints import timm_backbone
from vit.checkpoints.source import Description, Source
from vit.checkpoints.timm_names import CONVERTERS
from vit.checkpoints.timm_sizes import SIZES
from vit.checkpoints.weights import Weights, add_zero_qkv_biases
from vit.variants import family_of
from vit.variants.catalogue import own_config
from vit.variants.dinov2 import DINOv2Config
from vit.variants.timm_backbone import timm_preprocessing

# timm's constructor arguments -> our config's fields.
ARGUMENTS = {
    "img_size": "image_size",
    "patch_size": "patch_size",
    "in_chans": "channels",
    "embed_dim": "dim",
    "depth": "depth",
    "depths": "depths",
    "window_size": "window",
    "num_heads": "heads",
    "mlp_ratio": "mlp_ratio",
    "num_classes": "num_classes",
    "proj_drop_rate": "dropout",
    "attn_drop_rate": "attention_dropout",
    "drop_path_rate": "drop_path",
    "act_layer": "activation",
    "init_values": "layer_scale",
    "reg_tokens": "registers",
}
# These change nothing that a trained model computes.
IGNORED = {"dynamic_img_size", "drop_rate", "pos_drop_rate", "patch_drop_rate", "weight_init", "fix_init"}


def describe(source: Source, settings: dict[str, Any]) -> Description:
    architecture, data = settings["architecture"], settings.get("pretrained_cfg", settings)
    named = own_config(architecture)
    if named is None:
        backbone = timm_backbone.read_config(settings, data)
        labels = _labels(data | settings, backbone.num_classes)
        read_weights = partial(timm_backbone.read_weights, source, backbone, data | settings)
        return Description(backbone, labels, timm_preprocessing(data), read_weights)

    channels, height, width = data["input_size"]
    arguments = {"img_size": height if height == width else (height, width), "in_chans": channels}
    arguments |= {name: settings[name] for name in ("num_classes", "global_pool") if name in settings}
    arguments |= {name: value for name, value in settings.get("model_args", {}).items() if value is not None}
    has_qkv_bias = arguments.pop("qkv_bias", not architecture.endswith("_miil"))

    config = _config(named, arguments)
    return Description(
        config,
        _labels(data | settings, config.num_classes),
        timm_preprocessing(data),
        lambda: _weights(source.weights(), config, has_qkv_bias),
    )


def _config(named: Any, arguments: dict[str, Any]) -> Any:
    family = family_of(named)
    if family not in CONVERTERS:
        raise ValueError(f"timm has no {family} model")
    if family == "vit" and "init_values" in arguments:
        named = DINOv2Config(**asdict(named))
    fields = asdict(named)
    if family in SIZES:
        fields |= SIZES[family](arguments, named)
    own_pooling = "avg" if family == "swin" else "token"
    if (pooling := arguments.pop("global_pool", own_pooling)) != own_pooling:
        raise ValueError(f"unsupported pooling {pooling!r}: only {own_pooling!r} is supported")
    if unknown := [name for name in arguments.keys() - IGNORED if ARGUMENTS.get(name) not in fields]:
        raise ValueError(f"unsupported model_args: {', '.join(sorted(unknown))}")
    fields |= {ours: arguments[name] for name, ours in ARGUMENTS.items() if name in arguments}
    if isinstance(fields["patch_size"], list) and len(set(fields["patch_size"])) == 1:
        fields["patch_size"] = fields["patch_size"][0]
    if "mlp_ratio" in fields:
        fields["mlp_ratio"] = int(fields["dim"] * fields["mlp_ratio"]) / fields["dim"]  # timm rounds down
    return type(named)(**fields)


def _weights(weights: Weights, config: Any, has_qkv_bias: bool) -> Weights:
    weights = CONVERTERS[family_of(config)](
        {name: tensor.float() for name, tensor in weights.items()}, config
    )
    return weights if has_qkv_bias else add_zero_qkv_biases(weights)


def _labels(settings: dict[str, Any], num_classes: int) -> list[str]:
    if not num_classes:
        return []
    if names := settings.get("label_names") or settings.get("labels"):
        if isinstance(names, dict):
            names = [names[str(index)] for index in range(num_classes)]
        descriptions = settings.get("label_descriptions") or {}
        return [str(descriptions.get(name, name)) for name in names]
    if num_classes == 1000:  # timm's convention: 1,000 unnamed classes are ImageNet's
        from torchvision.models import ViT_B_16_Weights  # slow to import, and only the names are used

        return list(ViT_B_16_Weights.DEFAULT.meta["categories"])
    return [str(index) for index in range(num_classes)]
