"""Early convolutions (Xiao et al., 2021): a few small convolutions in place of the one large one.

The textbook embedding is linear, so a stroke that moves by a pixel makes a quite different token.
A short stack of 3×3 convolutions finds edges first. On little data it learns far sooner.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from vit.model import ViTConfig
from vit.model.patches import PatchEmbedding, to_tokens
from vit.model.recorder import SILENT, Recorder
from vit.variants.adaptable import Adaptable, AdaptableConfig


@dataclass(frozen=True)
class ConvStemConfig(AdaptableConfig):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.patch_size.bit_count() != 1 or self.patch_overlap:
            raise ValueError(
                "a convolutional stem needs a patch_size that is a power of two, and no patch_overlap"
            )


class ConvStem(PatchEmbedding):
    """Each convolution doubles the channels and halves the image, until one pixel is left of each patch."""

    def __init__(self, config: ViTConfig) -> None:
        super().__init__(config)
        del self.proj
        halvings = config.patch_size.bit_length() - 1
        layers: list[nn.Module] = []
        width = config.channels
        for left in reversed(range(max(3, halvings))):  # how many convolutions follow this one
            wider = max(1, config.dim >> left)
            layers += [nn.Conv2d(width, wider, 3, stride=2 if left < halvings else 1, padding=1), nn.ReLU()]
            width = wider
        self.stem = nn.Sequential(*layers[:-1])
        for convolution in layers[::2]:  # With no norm in between, each must keep its input's size.
            nn.init.kaiming_normal_(convolution.get_parameter("weight"))

    def forward(self, images: Tensor, record: Recorder = SILENT) -> Tensor:  # (batch, 1, 32, 32)
        x = self.stem(images.contiguous(memory_format=torch.channels_last))  # 16×16×16 → 32×8×8 → 64×4×4
        return record("patch_embed", to_tokens(x))  # (batch, 16, 64)


class ConvStemViT(Adaptable):
    def __init__(self, config: ConvStemConfig) -> None:
        super().__init__(config)
        self.patch_embed = ConvStem(config)


NAMED = {"conv_stem_vit": ConvStemConfig(32, 8, dim=96, depth=2, heads=3, mlp_ratio=2, num_classes=10)}
