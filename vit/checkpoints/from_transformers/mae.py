"""transformers' masked autoencoder. Its encoder is a plain ViT, which here sees every patch."""

from dataclasses import replace

from vit.checkpoints.from_transformers import vit
from vit.checkpoints.from_transformers.model_type import IMAGENET_COLOURS

MAE = replace(
    vit.VIT,
    architectures=("ViTMAEModel", "ViTMAEForPreTraining"),
    unused=("decoder.decoder_", "decoder.mask_token"),
    usual_colours=IMAGENET_COLOURS,
)
