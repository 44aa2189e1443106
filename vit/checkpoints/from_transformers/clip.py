"""The image tower of transformers' CLIP."""

from dataclasses import replace
from typing import Any

from vit.checkpoints.from_transformers import towers, vit
from vit.checkpoints.layouts import Layout
from vit.checkpoints.weights import Weights
from vit.variants.clip import CLIPConfig

DEFAULTS = vit.DEFAULTS | {"patch_size": 32, "hidden_act": "quick_gelu", "layer_norm_eps": 1e-5}
NAMES = towers.NAMES | {
    "cls_token": "embeddings.class_embedding",
    "first_norm": "pre_layrnorm",  # Their spelling.
    "projection": "visual_projection",
}


def _config(settings: dict[str, Any], num_classes: int) -> CLIPConfig:
    vision = towers.vision_settings(settings, DEFAULTS)
    is_quick = vision["hidden_act"] == "quick_gelu"
    if is_quick:
        vision["hidden_act"] = "gelu"
    # A checkpoint of both towers may have a second `projection_dim` among the image tower's, which is not used.
    projections = {
        "CLIPModel": settings.get("projection_dim", 512),
        "CLIPVisionModelWithProjection": vision.get("projection_dim", 512),
    }
    return CLIPConfig(
        **vit.config_fields(vision, num_classes),
        quick_gelu=is_quick,
        projection=projections.get(settings["architecture"], 0),
        pool_patches=num_classes > 0,
    )


class CLIPLayout(Layout):
    """It is only for reading."""

    def __init__(self, config: CLIPConfig) -> None:
        super().__init__(NAMES)
        self.unused = ("norm.",) if config.pool_patches else ()

    def to_ours(self, weights: Weights) -> Weights:
        weights = super().to_ours(weights)
        weights["cls_token"] = weights["cls_token"][None, None]
        weights["pos_embed"] = weights["pos_embed"][None]
        return {name: tensor for name, tensor in weights.items() if not name.startswith(self.unused)}


VISION_ONLY = ("CLIPVisionModel", "CLIPVisionModelWithProjection")
VISION = replace(towers.TOWER, architectures=VISION_ONLY, config=_config, layout=CLIPLayout, processor="CLIP")
CLIP = replace(VISION, architectures=("CLIPModel", "CLIPForImageClassification", *VISION_ONLY))
