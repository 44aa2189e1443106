"""transformers' masked autoencoders, such as facebook/vit-mae-base."""

from dataclasses import replace
from typing import Any

from vit.checkpoints.from_transformers import describe_as, vit
from vit.checkpoints.from_transformers.model_type import IMAGENET_COLOURS
from vit.checkpoints.layouts import Joined, Layout
from vit.checkpoints.source import Description, Source
from vit.tasks.mae.config import MAEConfig

DEFAULTS = vit.DEFAULTS | {
    "decoder_hidden_size": 512,
    "decoder_num_hidden_layers": 8,
    "decoder_num_attention_heads": 16,
    "decoder_intermediate_size": 2048,
    "mask_ratio": 0.75,
    "norm_pix_loss": False,
}

# Ours is on the left and theirs is on the right.
NAMES: dict[str, str | Joined] = vit.NAMES | {
    "decoder.embed": "decoder.decoder_embed",
    "decoder.pos_embed": "decoder.decoder_pos_embed",
    "decoder.norm": "decoder.decoder_norm",
    "decoder.to_pixels": "decoder.decoder_pred",
    **{
        f"decoder.{ours}": Joined(
            tuple(part.replace("encoder.layer", "decoder.decoder_layers") for part in theirs.parts)
        )
        for ours, theirs in Layout(vit.NAMES).names.items()
        if ours.startswith("blocks.")  # The decoder's blocks are named as the encoder's are.
    },
}


def _config(settings: dict[str, Any], num_classes: int) -> MAEConfig:
    return MAEConfig(
        **vit.config_fields(settings, num_classes),
        decoder_dim=settings["decoder_hidden_size"],
        decoder_depth=settings["decoder_num_hidden_layers"],
        decoder_heads=settings["decoder_num_attention_heads"],
        decoder_mlp_ratio=settings["decoder_intermediate_size"] / settings["decoder_hidden_size"],
        # People save a ratio of 0 to get the features of a whole image, which ours gives at any ratio.
        mask_ratio=settings["mask_ratio"] or MAEConfig.mask_ratio,
        norm_pix_loss=settings["norm_pix_loss"],
    )


ENCODER = replace(
    vit.VIT,
    architectures=("ViTMAEModel", "ViTMAEForPreTraining"),
    unused=("decoder.decoder_", "decoder.mask_token"),
    usual_colours=IMAGENET_COLOURS,
)
WHOLE = replace(
    ENCODER,
    defaults=DEFAULTS,
    config=_config,
    layout=lambda config: Layout(NAMES),
    # transformers 5 saves the decoder's blocks under a third name.
    respellings=ENCODER.respellings | {r"decoder_encoder\.layer\.": "decoder_layers."},
    unused=(),
)


def describe(source: Source, settings: dict[str, Any]) -> Description:
    """A checkpoint that has no decoder is a plain ViT."""
    has_decoder = settings.get("architectures") == ["ViTMAEForPreTraining"]
    return describe_as(WHOLE if has_decoder else ENCODER, source, settings)
