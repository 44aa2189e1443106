"""Early convolutions (Xiao et al., 2021): a few small convolutions in place of the one large one.

The textbook embedding is linear, so a stroke that moves by a pixel makes a quite different token.
A short stack of 3×3 convolutions finds edges first. On little data it learns far sooner.
"""

from dataclasses import dataclass

from torch import nn

from vit.model import ViTConfig
from vit.variants.adaptable import Adaptable, AdaptableConfig
from vit.variants.parts import Stem


@dataclass(frozen=True)
class ConvStemConfig(AdaptableConfig):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.patch_size.bit_count() != 1 or self.patch_overlap:
            raise ValueError(
                "a convolutional stem needs a patch_size that is a power of two, and no patch_overlap"
            )


def conv_stem(config: ViTConfig) -> Stem:
    """Each convolution doubles the channels and halves the image, until one pixel is left of each patch.

    There are at least three. For small patches, the first ones leave the image as large as it is.
    """
    halvings = config.patch_size.bit_length() - 1
    layers: list[nn.Module] = []
    width = config.channels
    for following in reversed(range(max(3, halvings))):  # how many convolutions come after this one
        wider = max(1, config.dim // 2**following)
        convolution = nn.Conv2d(width, wider, 3, stride=2 if following < halvings else 1, padding=1)
        # With no norm in between, each must keep the scale of its input.
        nn.init.kaiming_normal_(convolution.weight)
        layers += [convolution, nn.ReLU()]
        width = wider
    return Stem(*layers[:-1])  # The last has no ReLU.


class ConvStemViT(Adaptable):
    def __init__(self, config: ConvStemConfig) -> None:
        super().__init__(config, patch_embed=conv_stem(config))


NAMED = {"conv_stem_vit": ConvStemConfig(32, 8, dim=96, depth=2, heads=3, mlp_ratio=2, num_classes=10)}
