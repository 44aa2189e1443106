"""What transformers' CLIP and SigLIP share. A checkpoint has a tower for images, and may have one for texts."""

from dataclasses import replace
from typing import Any

from vit.checkpoints.from_transformers import vit
from vit.checkpoints.layouts import Joined

NAMES: dict[str, str | Joined] = {
    "pos_embed": "embeddings.position_embedding.weight",
    "patch_embed.proj": "embeddings.patch_embedding",
    "blocks.#.norm1": "encoder.layers.#.layer_norm1",
    "blocks.#.attn.qkv": Joined(tuple(f"encoder.layers.#.self_attn.{part}_proj" for part in "qkv")),
    "blocks.#.attn.proj": "encoder.layers.#.self_attn.out_proj",
    "blocks.#.norm2": "encoder.layers.#.layer_norm2",
    "blocks.#.mlp": "encoder.layers.#.mlp",
    "norm": "post_layernorm",
    "head": "classifier",
}
# Older checkpoints store `position_ids`, which only count from 0.
UNUSED = ("text_model.", "text_projection.", "logit_scale", "logit_bias", "position_ids")
TOWER = replace(vit.VIT, prefix="vision_model.", defaults={}, respellings={}, unused=UNUSED)


def vision_settings(settings: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """The image tower's settings, under the names that the ViT's have."""
    if settings["model_type"].endswith("_vision_model"):
        own = settings
    elif settings.get("vision_config_dict") is not None:  # Older checkpoints have both, and this one counts.
        own = settings["vision_config_dict"]
    else:
        own = settings.get("vision_config") or {}
    dropouts = {
        "hidden_dropout_prob": 0.0,
        "attention_probs_dropout_prob": own.get("attention_dropout") or 0.0,
    }
    return defaults | own | dropouts
