"""transformers' DINOv2, with registers and without."""

from dataclasses import replace
from typing import Any

from vit.checkpoints.from_transformers import vit
from vit.checkpoints.from_transformers.model_type import IMAGENET_COLOURS
from vit.checkpoints.layouts import Layout
from vit.variants.dinov2 import DINOv2Config

DEFAULTS = vit.DEFAULTS | {
    "layer_norm_eps": 1e-6,
    "mlp_ratio": 4,
    "layerscale_value": 1.0,
    "drop_path_rate": 0.0,
}
SETTINGS = {"drop_path": "drop_path_rate", "layer_scale": "layerscale_value"}  # beside the ViT's
NAMES = vit.NAMES | {
    "reg_token": "embeddings.register_tokens",
    "blocks.#.norm1": "encoder.layer.#.norm1",
    "blocks.#.ls1.gamma": "encoder.layer.#.layer_scale1.lambda1",
    "blocks.#.norm2": "encoder.layer.#.norm2",
    "blocks.#.mlp.fc1": "encoder.layer.#.mlp.fc1",
    "blocks.#.mlp.fc2": "encoder.layer.#.mlp.fc2",
    "blocks.#.ls2.gamma": "encoder.layer.#.layer_scale2.lambda1",
}


def _config(settings: dict[str, Any], num_classes: int) -> DINOv2Config:
    hidden_dim = int(settings["hidden_size"] * settings["mlp_ratio"])
    fields = vit.config_fields(settings | {"intermediate_size": hidden_dim}, num_classes)
    fields |= {ours: settings[theirs] for ours, theirs in SETTINGS.items()}
    return DINOv2Config(**fields, pool_patches=num_classes > 0)


def _config_with_registers(settings: dict[str, Any], num_classes: int) -> DINOv2Config:
    config = _config(settings, num_classes)
    return replace(config, registers=settings["num_register_tokens"], antialias_positions=True)


DINOV2 = replace(
    vit.VIT,
    architectures=("Dinov2Model", "Dinov2ForImageClassification"),
    prefix="dinov2.",
    defaults=DEFAULTS | {"patch_size": 14},
    config=_config,
    layout=lambda config: Layout(NAMES),
    respellings=vit.ATTENTION_RESPELLINGS,
    processor="Bit",
    usual_colours=IMAGENET_COLOURS,
)
WITH_REGISTERS = replace(
    DINOV2,
    architectures=("Dinov2WithRegistersModel", "Dinov2WithRegistersForImageClassification"),
    prefix="dinov2_with_registers.",
    defaults=DEFAULTS | {"num_register_tokens": 4},
    config=_config_with_registers,
)
