"""A ViT of patches alone, as TransUNet and UNETR have it. Segmentation has no use for a class token."""

from dataclasses import dataclass

from torch import Tensor, nn

from vit import checks
from vit.model import ViTConfig
from vit.model.attention import Attention
from vit.model.block import Block, drop_paths
from vit.variants.parts import WithoutClassToken


@dataclass(frozen=True)
class PatchViTConfig(ViTConfig):
    num_classes: int = 0
    qkv_bias: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.check_choice(self, qkv_bias=(True, False))


def new_blocks(config: PatchViTConfig) -> list[Block]:
    blocks = []
    for rate in drop_paths(config.drop_path, config.depth):
        qkv = nn.Linear(config.dim, 3 * config.dim, bias=config.qkv_bias)
        blocks.append(Block(config, rate, Attention(config, qkv)))
    return blocks


class PatchViT(WithoutClassToken):
    config: PatchViTConfig
    no_attention_maps = "it has no class token whose attention could be followed"

    def __init__(self, config: PatchViTConfig, patch_embed: nn.Module | None = None) -> None:
        super().__init__(config, patch_embed, new_blocks(config))

    def pool(self, tokens: Tensor) -> Tensor:
        return tokens.mean(dim=1)
