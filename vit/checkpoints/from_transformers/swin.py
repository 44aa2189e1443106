"""transformers' Swin."""

from typing import Any

from vit.checkpoints.from_transformers import vit
from vit.checkpoints.from_transformers.model_type import IMAGENET_COLOURS, ModelType
from vit.checkpoints.layouts import Joined, SwinLayout
from vit.variants.swin import SwinConfig

# Only these values are supported. With another `layer_norm_eps`, their merges would still use this one.
FIXED = {"hidden_act": "gelu", "use_absolute_embeddings": False, "layer_norm_eps": 1e-5}
DEFAULTS = FIXED | {
    "image_size": 224,
    "patch_size": 4,
    "num_channels": 3,
    "embed_dim": 96,
    "depths": (2, 2, 6, 2),
    "num_heads": (3, 6, 12, 24),
    "window_size": 7,
    "mlp_ratio": 4,
    "hidden_dropout_prob": 0.0,
    "attention_probs_dropout_prob": 0.0,
    "drop_path_rate": 0.1,
}
SETTINGS = {
    "image_size": "image_size",
    "patch_size": "patch_size",
    "channels": "num_channels",
    "depths": "depths",
    "heads": "num_heads",
    "window": "window_size",
    "dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
    "drop_path": "drop_path_rate",
    "norm_eps": "layer_norm_eps",
}

BLOCK = "encoder.layers.#.blocks.#"
NAMES: dict[str, str | Joined] = {
    "patch_embed.proj": "embeddings.patch_embeddings.projection",
    "patch_embed.norm": "embeddings.norm",
    "stages.#.#.norm1": f"{BLOCK}.layernorm_before",
    "stages.#.#.attn.qkv": Joined(tuple(f"{BLOCK}.attention.self.{part}" for part in vit.QKV)),
    "stages.#.#.attn.relative.table": f"{BLOCK}.attention.self.relative_position_bias_table",
    "stages.#.#.attn.proj": f"{BLOCK}.attention.output.dense",
    "stages.#.#.norm2": f"{BLOCK}.layernorm_after",
    "stages.#.#.mlp.fc1": f"{BLOCK}.intermediate.dense",
    "stages.#.#.mlp.fc2": f"{BLOCK}.output.dense",
    "merges.#.0": "encoder.layers.#.downsample.norm",
    "merges.#.1": "encoder.layers.#.downsample.reduction",
    "norm": "layernorm",
    "head": "classifier",
}
RESPELLINGS = vit.ATTENTION_RESPELLINGS | vit.MLP_RESPELLINGS
RESPELLINGS |= {r"attention\.(attention|relative_position_bias)\.": "attention.self."}


def _config(settings: dict[str, Any], num_classes: int) -> SwinConfig:
    for name, value in FIXED.items():
        if settings[name] != value:
            raise ValueError(f"unsupported {name} {settings[name]!r}: a Swin's must be {value!r}")
    ratio, stages = settings["mlp_ratio"], len(settings["depths"])
    if ratio != int(ratio):
        raise ValueError(f"unsupported mlp_ratio {ratio}: a Swin's must be a whole number")
    return SwinConfig(
        **{ours: settings[theirs] for ours, theirs in SETTINGS.items()},
        dims=tuple(settings["embed_dim"] * 2**stage for stage in range(stages)),
        mlp_ratios=(int(ratio),) * stages,
        num_classes=num_classes,
        pad_before_shift=True,
    )


SWIN = ModelType(
    architectures=("SwinModel", "SwinForImageClassification"),
    prefix="swin.",
    defaults=DEFAULTS,
    config=_config,
    layout=lambda config: SwinLayout(NAMES, config.heads),
    respellings=RESPELLINGS,
    unused=("embeddings.mask_token", "relative_position_index"),  # The index follows from the window's size.
    processor="ViT",
    usual_colours=IMAGENET_COLOURS,
)
