"""SigLIP's image tower (Zhai et al., 2023): a ViT with no class token.

After the last block, one learned query attends to the patches. What it gathers is the image's vector
in the space that images share with texts.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from torch import Tensor, nn

from vit.checks import check_choice
from vit.classifier import Grid
from vit.model import ViTConfig
from vit.model.mlp import MLP
from vit.model.positions import learned_tokens
from vit.variants.adaptable import Adaptable, AdaptableConfig
from vit.variants.cross_attention import CrossAttention
from vit.variants.minis import minis
from vit.variants.parts import WithoutClassToken


@dataclass(frozen=True)
class SigLIPConfig(AdaptableConfig):
    attention_pool: bool = True  # Without it the features are the mean patch, as in transformers' classifier.

    @property
    def pool_patches(self) -> bool:
        """Whether the features are made from the patches, as in the configs of DINOv2 and CLIP."""
        return True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice(self, positions=("learned",))


class AttentionPool(nn.Module):
    def __init__(self, config: ViTConfig) -> None:
        super().__init__()
        self.query = learned_tokens(1, config.dim)
        self.attn = CrossAttention(config)
        self.norm = nn.LayerNorm(config.dim, eps=config.norm_eps)
        self.mlp = MLP(config)

    def forward(self, patches: Tensor) -> Tensor:  # (batch, 196, 768)
        x = self.attn(self.query.expand(patches.shape[0], -1, -1), patches)  # (batch, 1, 768)
        x = x + self.mlp(self.norm(x))
        return x[:, 0]  # (batch, 768)


class SigLIP(WithoutClassToken, Adaptable):
    config: SigLIPConfig
    class_tokens = 0

    def __init__(self, config: SigLIPConfig) -> None:
        super().__init__(config)
        if config.attention_pool:
            self.attention_pool = AttentionPool(config)

    def pool(self, tokens: Tensor) -> Tensor:
        return self.attention_pool(tokens) if self.config.attention_pool else tokens.mean(dim=1)

    def encode(self, images: Tensor) -> Tensor:
        return super().encode(self.whole_patches(images))

    def levels(self, images: Tensor) -> Iterator[tuple[Tensor, Grid]]:
        return super().levels(self.whole_patches(images))

    def whole_patches(self, images: Tensor) -> Tensor:
        """A published model cuts 384 pixels into patches of 14, and never sees the last 6."""
        height, width = (side - side % self.config.patch_size for side in images.shape[-2:])
        return images[..., :height, :width]


NAMED = minis("siglip", SigLIPConfig)
