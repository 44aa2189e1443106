"""transformers' ViT, from which most of its other image models are derived."""

from typing import Any

from vit.checkpoints.from_transformers.model_type import ModelType
from vit.checkpoints.layouts import Joined, Layout
from vit.model import ViTConfig

DEFAULTS = {
    "image_size": 224,
    "patch_size": 16,
    "num_channels": 3,
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "hidden_act": "gelu",
    "hidden_dropout_prob": 0.0,
    "attention_probs_dropout_prob": 0.0,
    "layer_norm_eps": 1e-12,
}

# In each of these tables, ours is on the left and theirs is on the right.
SETTINGS = {
    "image_size": "image_size",
    "patch_size": "patch_size",
    "channels": "num_channels",
    "dim": "hidden_size",
    "depth": "num_hidden_layers",
    "heads": "num_attention_heads",
    "dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
    "norm_eps": "layer_norm_eps",
}
ACTIVATIONS = {
    "gelu": ("gelu", "gelu_python"),
    "gelu_tanh": ("gelu_pytorch_tanh", "gelu_new", "gelu_fast", "gelu_accurate"),
}
QKV = ("query", "key", "value")
NAMES: dict[str, str | Joined] = {
    "cls_token": "embeddings.cls_token",
    "pos_embed": "embeddings.position_embeddings",
    "patch_embed.proj": "embeddings.patch_embeddings.projection",
    "blocks.#.norm1": "encoder.layer.#.layernorm_before",
    "blocks.#.attn.qkv": Joined(tuple(f"encoder.layer.#.attention.attention.{part}" for part in QKV)),
    "blocks.#.attn.proj": "encoder.layer.#.attention.output.dense",
    "blocks.#.norm2": "encoder.layer.#.layernorm_after",
    "blocks.#.mlp.fc1": "encoder.layer.#.intermediate.dense",
    "blocks.#.mlp.fc2": "encoder.layer.#.output.dense",
    "norm": "layernorm",
    "head": "classifier",
}

ATTENTION_RESPELLINGS = {
    r"attention\.q_proj": "attention.attention.query",
    r"attention\.k_proj": "attention.attention.key",
    r"attention\.v_proj": "attention.attention.value",
    r"attention\.o_proj": "attention.output.dense",
}
MLP_RESPELLINGS = {r"mlp\.fc1": "intermediate.dense", r"mlp\.fc2": "output.dense"}


def config_fields(settings: dict[str, Any], num_classes: int) -> dict[str, Any]:
    """The fields of a ViTConfig, which the configs of its variants have too."""
    if settings.get("use_swiglu_ffn"):
        raise ValueError("unsupported MLP: SwiGLU (use_swiglu_ffn)")
    return {ours: settings[theirs] for ours, theirs in SETTINGS.items()} | {
        "mlp_ratio": settings["intermediate_size"] / settings["hidden_size"],
        "activation": activation(settings["hidden_act"]),
        "num_classes": num_classes,
        "antialias_positions": False,
    }


def activation(name: str) -> str:
    for ours, theirs in ACTIVATIONS.items():
        if name in theirs:
            return ours
    raise ValueError(f"unsupported activation {name!r}")


VIT = ModelType(
    architectures=("ViTModel", "ViTForImageClassification"),
    prefix="vit.",
    defaults=DEFAULTS,
    config=lambda settings, num_classes: ViTConfig(**config_fields(settings, num_classes)),
    layout=lambda config: Layout(NAMES),
    respellings={r"^layers\.": "encoder.layer."} | ATTENTION_RESPELLINGS | MLP_RESPELLINGS,
    unused=("pooler.", "embeddings.mask_token"),  # Neither lies on the way from an image to its logits.
    processor="ViT",
    usual_colours={},
)
