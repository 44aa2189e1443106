"""The image tower of transformers' SigLIP. The SigLIP 2 models of a fixed size are of this type too."""

from dataclasses import replace
from typing import Any

from vit.checkpoints.from_transformers import towers, vit
from vit.checkpoints.layouts import Layout
from vit.checkpoints.weights import Weights
from vit.variants.siglip import SigLIPConfig

DEFAULTS = vit.DEFAULTS | {"hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": 1e-6, "vision_use_head": True}
POOL_NAMES = {
    "attention_pool.query": "head.probe",
    "attention_pool.attn.proj": "head.attention.out_proj",
    "attention_pool.attn": "head.attention",
    "attention_pool.norm": "head.layernorm",
    "attention_pool.mlp": "head.mlp",
}


def _config(settings: dict[str, Any], num_classes: int) -> SigLIPConfig:
    vision = towers.vision_settings(settings, DEFAULTS)
    vision["image_size"] -= vision["image_size"] % vision["patch_size"]  # the part that its positions cover
    has_pool = vision["vision_use_head"] and not num_classes
    return SigLIPConfig(**vit.config_fields(vision, num_classes), attention_pool=has_pool)


class SigLIPLayout(Layout):
    """It is only for reading."""

    def __init__(self, config: SigLIPConfig) -> None:
        super().__init__(POOL_NAMES | towers.NAMES)
        self.config = config

    def to_ours(self, weights: Weights) -> Weights:
        weights = super().to_ours(weights)
        weights["pos_embed"] = weights["pos_embed"][None]
        if not self.config.attention_pool:  # Their classifier stores the pool, and does not use it.
            return {
                name: tensor for name, tensor in weights.items() if not name.startswith("attention_pool.")
            }

        dim = self.config.dim
        for kind in ("weight", "bias"):
            qkv = weights.pop(f"attention_pool.attn.in_proj_{kind}")
            weights[f"attention_pool.attn.q.{kind}"] = qkv[:dim]
            weights[f"attention_pool.attn.kv.{kind}"] = qkv[dim:]
        return weights


VISION = replace(
    towers.TOWER,
    architectures=("SiglipVisionModel",),
    config=_config,
    layout=SigLIPLayout,
    processor="Siglip",
)
SIGLIP = replace(VISION, architectures=("SiglipModel", "SiglipForImageClassification", "SiglipVisionModel"))
