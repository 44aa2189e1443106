"""DeepViT (Zhou et al., 2021): re-attention.

Deep in a long stack, the attention maps of one block come to look like those of the next, and more
blocks stop helping. A block's heads still differ from each other, so mixing them makes new maps.
"""

from dataclasses import dataclass

from torch import Tensor, nn

from vit.model import ViT, ViTConfig
from vit.model.block import Block, drop_paths
from vit.variants.across_heads import ExplicitAttention, across_heads
from vit.variants.minis import minis


@dataclass(frozen=True)
class DeepViTConfig(ViTConfig):
    pass


class ReAttention(ExplicitAttention):
    def __init__(self, config: ViTConfig) -> None:
        super().__init__(config)
        self.mix = nn.Linear(config.heads, config.heads)
        self.norm = nn.BatchNorm2d(config.heads)  # each head is a channel

    def weights(self, scores: Tensor) -> Tensor:
        weights = self.drop(scores.softmax(dim=-1))
        return self.norm(across_heads(self.mix, weights))


class DeepViT(ViT):
    no_attention_maps = "re-attention's weights can be negative and do not sum to 1, so they are not shares"

    def __init__(self, config: DeepViTConfig) -> None:
        rates = drop_paths(config.drop_path, config.depth)
        super().__init__(config, blocks=[Block(config, rate, ReAttention(config)) for rate in rates])


NAMED = minis("deepvit", DeepViTConfig) | {
    "deepvit_32": DeepViTConfig(224, dim=384, depth=32, heads=12, mlp_ratio=3)
}
