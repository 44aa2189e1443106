"""The families of segmentation models and of their backbones, and the architectures that have a name."""

from typing import Any

from vit.model import ViTConfig
from vit.tasks.segment.models.encoder_decoder import EncoderDecoder, EncoderDecoderConfig
from vit.variants import family_of
from vit.variants.catalogue import SIZES

# The name in a saved model's config.json -> its config and its model.
FAMILIES: dict[str, tuple[type, type]] = {
    "encoder_decoder": (EncoderDecoderConfig, EncoderDecoder),
}


def _under(decoder: str, backbone: Any, **settings: Any) -> EncoderDecoderConfig:
    """A decoder over a backbone, at the backbone's image size."""
    own = [name for name, (config_type, _) in FAMILIES.items() if type(backbone) is config_type]
    family = own[0] if own else family_of(backbone)
    return EncoderDecoderConfig(
        family=family, backbone=backbone, decoder=decoder, image_size=backbone.image_size, **settings
    )


def _for_ade20k(decoder: str, size: str) -> EncoderDecoderConfig:
    """A plain ViT under a decoder, as the papers train it on ADE20K: 150 classes at 512 pixels."""
    return _under(decoder, ViTConfig(image_size=512, num_classes=0, **SIZES[size]), num_classes=150)


# The presets that end in "mini" learn from scratch on a CPU in minutes.
MINI_VIT = ViTConfig(image_size=256, dim=96, depth=4, heads=3, mlp="depthwise", mlp_ratio=2, num_classes=0)

NAMED: dict[str, Any] = {
    "skips_mini": _under("skips", MINI_VIT),
    "setr_naive_mini": _under("setr-naive", MINI_VIT, width=64),
    "setr_pup_mini": _under("setr-pup", MINI_VIT, width=32),
    "setr_mla_mini": _under("setr-mla", MINI_VIT, width=48),
    **{f"setr_{kind}_large": _for_ade20k(f"setr-{kind}", "large") for kind in ("naive", "pup", "mla")},
    "segmenter_linear_mini": _under("linear", MINI_VIT),
    "segmenter_mini": _under("mask", MINI_VIT, width=64),
    **{f"segmenter_{size}": _for_ade20k("mask", size) for size in ("tiny", "small", "base", "large")},
}
