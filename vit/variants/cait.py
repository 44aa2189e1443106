"""CaiT (Touvron et al., 2021): three changes that let a ViT gain from more than twelve blocks.

LayerScale starts every block near the identity. Talking heads let the heads share what they see.
And the class token stays out until the end, so that the main blocks have one job: describing patches.
"""

from dataclasses import dataclass, replace

from torch import Tensor

from vit.checks import check_number
from vit.model import ViT, ViTConfig
from vit.model.block import Block, Stack
from vit.model.config import Grid
from vit.model.recorder import SILENT, Recorder
from vit.variants.across_heads import AcrossHeads, ExplicitAttention
from vit.variants.class_attention import ClassAttention
from vit.variants.layer_scale import add_layer_scale
from vit.variants.stages import learned_tokens, minis, prepend


@dataclass(frozen=True)
class CaiTConfig(ViTConfig):
    layer_scale: float = 1e-5  # the scales' starting value

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number(self, "layer_scale")


class TalkingHeads(ExplicitAttention):
    def __init__(self, config: ViTConfig) -> None:
        super().__init__(config)
        self.mix_scores = AcrossHeads(config.heads, config.heads)
        self.mix_weights = AcrossHeads(config.heads, config.heads)

    def weights(self, scores: Tensor) -> Tensor:
        return self.drop(self.mix_weights(self.mix_scores(scores).softmax(dim=-1)))


class CaiT(ViT):
    no_attention_maps = "its main blocks have no class token, and their mixed weights are not shares"

    def __init__(self, config: CaiTConfig) -> None:
        super().__init__(config)
        self.pos_embed = learned_tokens(self.pos_embed.shape[1] - 1, config.dim)  # no row for the class token
        self.class_blocks = Stack(Block(replace(config, mlp="gelu")) for _ in range(2))
        self.blocks = Stack(Block(config, config.drop_path) for _ in self.blocks)  # the same rate in each
        for block in self.blocks:
            block.attn = TalkingHeads(config)
        for block in self.class_blocks:
            block.attn = ClassAttention(config)
        add_layer_scale([*self.blocks, *self.class_blocks], config.layer_scale)

    def embed(self, images: Tensor, grid: Grid, record: Recorder) -> Tensor:
        return self.drop(record("positioned", self.patch_embed(images, record) + self.positions(grid)))

    def encode(self, images: Tensor, record: Recorder = SILENT, cls_only: bool = False) -> Tensor:
        grid = self.patch_embed.grid(images)
        patches = self.blocks(
            self.embed(images, grid, record), grid, record.inside("blocks")
        )  # (batch, 576, 192)
        x = record("tokens", prepend(self.cls_token, patches))
        for index, block in enumerate(self.class_blocks):  # The patches are read, and no longer change.
            cls_token = block(x, grid, record.inside(f"class_blocks.{index}"), keep=1)  # (batch, 1, 192)
            x = x.slice_scatter(cls_token, dim=1, end=1)
        return record("norm", self.norm(x[:, :1] if cls_only else x))


NAMED = minis("cait", CaiTConfig, depth=3, layer_scale=0.1) | {
    f"cait_{name}{depth}_{side}": CaiTConfig(
        side, dim=dim, depth=depth, heads=dim // 48, layer_scale=1e-5 if depth == 24 or name == "xxs" else 1e-6
    )
    for name, dim, depth, sides in [
        ("xxs", 192, 24, (224, 384)), ("xxs", 192, 36, (224, 384)), ("xs", 288, 24, (384,)),
        ("s", 384, 24, (224, 384)), ("s", 384, 36, (384,)), ("m", 768, 36, (384,)), ("m", 768, 48, (448,)),
    ]
    for side in sides
}  # fmt: skip
