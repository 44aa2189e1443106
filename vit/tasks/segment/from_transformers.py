"""transformers' SegFormer checkpoints: the whole model, and its backbone with or without a head for classes."""

from dataclasses import replace
from typing import Any

import torch

from vit.checkpoints.from_transformers import describe_as
from vit.checkpoints.from_transformers.model_type import IMAGENET_COLOURS, ModelType
from vit.checkpoints.from_transformers.processors import processor_settings
from vit.checkpoints.layouts import Joined, Layout
from vit.checkpoints.source import Description, Source
from vit.checkpoints.weights import Weights
from vit.tasks.segment.legend import IGNORE, Legend
from vit.tasks.segment.models.encoder_decoder import EncoderDecoderConfig
from vit.tasks.segment.models.mit import MiTConfig

WHOLE = "SegformerForSemanticSegmentation"

# `layer_norm_eps` is not read: whatever it says, transformers' layers use 1e-5, as ours do.
DEFAULTS = {
    "num_channels": 3,
    "hidden_sizes": (32, 64, 160, 256),
    "depths": (2, 2, 2, 2),
    "num_attention_heads": (1, 2, 5, 8),
    "mlp_ratios": (4, 4, 4, 4),
    "sr_ratios": (8, 4, 2, 1),
    "patch_sizes": (7, 3, 3, 3),
    "strides": (4, 2, 2, 2),
    "hidden_act": "gelu",
    "hidden_dropout_prob": 0.0,
    "attention_probs_dropout_prob": 0.0,
    "drop_path_rate": 0.1,
    "decoder_hidden_size": 256,
}

# In each of these tables, ours is on the left and theirs is on the right.
SETTINGS = {
    "channels": "num_channels",
    "dims": "hidden_sizes",
    "depths": "depths",
    "heads": "num_attention_heads",
    "mlp_ratios": "mlp_ratios",
    "reductions": "sr_ratios",
    "dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
    "drop_path": "drop_path_rate",
}
BLOCK = "encoder.block.#.#"
BACKBONE_NAMES: dict[str, str | Joined] = {
    "stages.#.patch_embed.proj": "encoder.patch_embeddings.#.proj",
    "stages.#.patch_embed.norm": "encoder.patch_embeddings.#.layer_norm",
    "stages.#.blocks.#.norm1": f"{BLOCK}.layer_norm_1",
    "stages.#.blocks.#.shrink.proj": f"{BLOCK}.attention.self.sr",
    "stages.#.blocks.#.shrink.norm": f"{BLOCK}.attention.self.layer_norm",
    "stages.#.blocks.#.attn.q": f"{BLOCK}.attention.self.query",
    "stages.#.blocks.#.attn.kv": Joined((f"{BLOCK}.attention.self.key", f"{BLOCK}.attention.self.value")),
    "stages.#.blocks.#.attn.proj": f"{BLOCK}.attention.output.dense",
    "stages.#.blocks.#.norm2": f"{BLOCK}.layer_norm_2",
    "stages.#.blocks.#.mlp.fc1": f"{BLOCK}.mlp.dense1",
    "stages.#.blocks.#.mlp.depthwise": f"{BLOCK}.mlp.dwconv.dwconv",
    "stages.#.blocks.#.mlp.fc2": f"{BLOCK}.mlp.dense2",
    "stages.#.norm": "encoder.layer_norm.#",
}
WHOLE_NAMES = {f"backbone.{ours}": theirs for ours, theirs in BACKBONE_NAMES.items()} | {
    "head.projections.#": "decode_head.linear_c.#.proj",
    "head.fuse": "decode_head.linear_fuse",
    "head.norm": "decode_head.batch_norm",
    "head.classify": "decode_head.classifier",
}

RESPELLINGS = {
    r"^stages\.(\d+)\.(patch_embeddings|layer_norm)\.": r"encoder.\2.\1.",
    r"^stages\.(\d+)\.blocks\.": r"encoder.block.\1.",
    r"attention\.q_proj": "attention.self.query",
    r"attention\.k_proj": "attention.self.key",
    r"attention\.v_proj": "attention.self.value",
    r"attention\.o_proj": "attention.output.dense",
    r"sequence_reduction\.sequence_reduction": "self.sr",
    r"sequence_reduction\.layer_norm": "self.layer_norm",
    r"mlp\.fc": "mlp.dense",
    r"layernorm_before": "layer_norm_1",
    r"layernorm_after": "layer_norm_2",
    r"linear_projections": "linear_c",
}


def _config(settings: dict[str, Any], num_classes: int) -> MiTConfig | EncoderDecoderConfig:
    later = len(settings["depths"]) - 1
    stride = settings["strides"][0]
    needed = {"strides": [stride] + [2] * later, "patch_sizes": [2 * stride - 1] + [3] * later}
    for name, values in needed.items():
        if list(settings[name]) != values:
            raise ValueError(f"unsupported {name} {settings[name]}: this SegFormer's must be {values}")
    if settings["hidden_act"] != "gelu":
        raise ValueError(f"unsupported hidden_act {settings['hidden_act']!r}: a SegFormer's must be 'gelu'")

    fields = {ours: settings[theirs] for ours, theirs in SETTINGS.items()}
    backbone = MiTConfig(**fields, image_size=512, patch_size=stride, num_classes=0)
    if settings["architecture"] != WHOLE:
        return replace(backbone, num_classes=num_classes)
    return EncoderDecoderConfig(
        family="mit",
        backbone=backbone,
        decoder="segformer",
        width=settings["decoder_hidden_size"],
        at=tuple(range(1 + later)),
        image_size=backbone.image_size,
        channels=backbone.channels,
        num_classes=max(2, num_classes),  # One logit becomes two classes, in `_with_background`.
    )


def _layout(config: MiTConfig | EncoderDecoderConfig) -> Layout:
    return Layout(BACKBONE_NAMES | {"head": "classifier"} if isinstance(config, MiTConfig) else WHOLE_NAMES)


SEGFORMER = ModelType(
    architectures=("SegformerModel", "SegformerForImageClassification", WHOLE),
    prefix="segformer.",
    defaults=DEFAULTS,
    config=_config,
    layout=_layout,
    respellings=RESPELLINGS,
    unused=(),
    processor="Segformer",
    usual_colours=IMAGENET_COLOURS,
    labelled=("ForImageClassification", WHOLE),
)


def describe_segformer(source: Source, settings: dict[str, Any]) -> Description:
    found = describe_as(SEGFORMER, source, settings)
    # A SegFormer takes any size, so its processor alone says which it is meant for.
    config = replace(found.config, image_size=found.preprocessing.size)
    if isinstance(config, MiTConfig):
        return found._replace(config=config)

    found = found._replace(config=config, task=None)  # A `problem_type` means nothing to this class.
    if len(found.labels) == 1:
        return _with_background(found)
    processor = processor_settings(source) or {}
    # The first checkpoints spell it without "do_".
    if processor.get("do_reduce_labels") or processor.get("reduce_labels"):
        return found._replace(config=replace(config, legend=_reduced_legend(config.num_classes)))
    return found


def _reduced_legend(classes: int) -> Legend:
    """As in ADE20K's masks: 0 stands for no class, and class k has the value k + 1."""
    values = tuple(range(1, classes + 1))
    return Legend("grey", values, ignored=tuple(value for value in (0, IGNORE) if value not in values))


def _with_background(found: Description) -> Description:
    """A model with one logit z gets a background whose logit is 0, since softmax(0, z) ends in sigmoid(z)."""

    def read_weights() -> Weights:
        weights = found.read_weights()
        for name in ("head.classify.weight", "head.classify.bias"):
            weights[name] = torch.cat([torch.zeros_like(weights[name]), weights[name]])
        return weights

    return found._replace(labels=["background", *found.labels], read_weights=read_weights)


READERS = {"segformer": describe_segformer}
