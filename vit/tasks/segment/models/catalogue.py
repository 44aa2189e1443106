"""The families of segmentation models and of their backbones, and the architectures that have a name."""

from dataclasses import replace
from typing import Any

from vit.model import ViTConfig
from vit.tasks.segment.models import mit
from vit.tasks.segment.models.encoder_decoder import EncoderDecoder, EncoderDecoderConfig
from vit.tasks.segment.models.hybrid import Hybrid, HybridConfig
from vit.tasks.segment.models.medt import MedT, MedTConfig
from vit.tasks.segment.models.patch_vit import PatchViT, PatchViTConfig
from vit.tasks.segment.models.unetr_3d import UNETR3D, UNETR3DConfig
from vit.variants import family_of
from vit.variants.catalogue import SIZES
from vit.variants.swin import SwinConfig

# The name in a saved model's config.json -> its config and its model.
FAMILIES: dict[str, tuple[type, type]] = {
    "encoder_decoder": (EncoderDecoderConfig, EncoderDecoder),
    "medt": (MedTConfig, MedT),
    "patch_vit": (PatchViTConfig, PatchViT),
    "transunet_hybrid": (HybridConfig, Hybrid),
    "unetr_3d": (UNETR3DConfig, UNETR3D),
    "mit": (mit.MiTConfig, mit.MiT),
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


def _segformer(size: int) -> EncoderDecoderConfig:
    """B0 to B5, for ADE20K too."""
    backbone = replace(mit.NAMED[f"mit_b{size}"], image_size=512, num_classes=0)
    return _under("segformer", backbone, num_classes=150, width=256 if size < 2 else 768)


# The presets that end in "mini" learn from scratch on a CPU in minutes.
MINI_VIT = ViTConfig(image_size=256, dim=96, depth=4, heads=3, mlp="depthwise", mlp_ratio=2, num_classes=0)
MINI_MIT = mit.MiTConfig(
    image_size=256,
    dims=(32, 64, 96, 128),
    depths=(1, 1, 2, 1),
    heads=(1, 2, 3, 4),
    mlp_ratios=(2, 2, 2, 2),
    num_classes=0,
)

NAMED: dict[str, Any] = {
    "skips_mini": _under("skips", MINI_VIT),
    "setr_naive_mini": _under("setr-naive", MINI_VIT, width=64),
    "setr_pup_mini": _under("setr-pup", MINI_VIT, width=32),
    "setr_mla_mini": _under("setr-mla", MINI_VIT, width=48),
    **{f"setr_{kind}_large": _for_ade20k(f"setr-{kind}", "large") for kind in ("naive", "pup", "mla")},
    "segmenter_linear_mini": _under("linear", MINI_VIT),
    "segmenter_mini": _under("mask", MINI_VIT, width=64),
    **{f"segmenter_{size}": _for_ade20k("mask", size) for size in ("tiny", "small", "base", "large")},
    "segformer_mini": _under("segformer", MINI_MIT, width=64),
    **{f"segformer_b{size}": _segformer(size) for size in range(6)},
    **mit.NAMED,  # Backbones: alone, they classify whole images.
}

# The medical models. The full sizes have the classes of their papers' CT scans: 9 in Synapse, 14 in BTCV.
MINI_HYBRID = HybridConfig(
    image_size=256, dim=96, depth=2, heads=3, mlp_ratio=2, resnet_width=8, resnet_depths=(1, 1, 1)
)
MINI_SWIN = SwinConfig(
    256, dims=(16, 32, 64), depths=(2, 2, 2), heads=(1, 1, 2), mlp_ratios=(2, 2, 2), num_classes=0, window=8
)
SHORT_SWIN_T = SwinConfig(dims=(96, 192, 384, 768), depths=(2, 2, 2, 2), heads=(3, 6, 12, 24), num_classes=0)
MONAI_VIT = PatchViTConfig(image_size=224, qkv_bias=False, norm_eps=1e-5)

NAMED |= {
    "transunet_mini": _under("transunet", MINI_HYBRID, width=32),
    "transunet_base": _under("transunet", HybridConfig(), num_classes=9),
    "swin_unet_mini": _under("swin-unet", MINI_SWIN, width=16),
    "swin_unet_tiny": _under("swin-unet", SHORT_SWIN_T, num_classes=9),
    "unetr_mini": _under("unetr", MINI_VIT, width=4),
    "unetr_base": _under("unetr", MONAI_VIT, num_classes=14, at=(3, 6, 9, 11)),
    "unetr_3d_tiny": UNETR3DConfig(image_size=32, slices=32, patch_size=8, dim=96, depth=4, heads=3, width=4),
    "unetr_3d_base": UNETR3DConfig(),
    "medt_mini": MedTConfig(dim=8, heads=1, stem_width=16, global_depths=(1, 1), local_depths=(1, 1, 1)),
    "medt": MedTConfig(),
}
