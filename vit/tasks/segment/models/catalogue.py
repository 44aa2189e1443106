"""The families of segmentation models and of their backbones, and the architectures that have a name."""

from typing import Any

from vit.model import ViTConfig
from vit.tasks.segment.models.encoder_decoder import EncoderDecoder, EncoderDecoderConfig
from vit.variants import family_of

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


# The presets that end in "mini" learn from scratch on a CPU in minutes.
MINI_VIT = ViTConfig(image_size=256, dim=96, depth=4, heads=3, mlp="depthwise", mlp_ratio=2, num_classes=0)

NAMED: dict[str, Any] = {
    "skips_mini": _under("skips", MINI_VIT),
}
