"""CoaT-Lite (Xu et al., 2021): attention whose cost grows in line with the tokens, so it can afford 3,136.

Without the softmax between them, (Q·Kᵀ)·V can be bracketed as Q·(Kᵀ·V), and Kᵀ·V is only dim × dim.
Every query then reads the same summary of the image. Depthwise convolutions add what is near it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from vit.checks import check_choice
from vit.model import ViTConfig
from vit.model.attention import Attention
from vit.model.classifier import linear_head
from vit.model.config import Grid
from vit.model.patches import to_image, to_tokens
from vit.model.recorder import Recorder
from vit.variants.positions import ConditionalPositions
from vit.variants.stages import NormedPatches, Staged, StagedConfig, learned_tokens, prepend
from vit_kernels.reference import split_qkv


@dataclass(frozen=True)
class CoaTConfig(StagedConfig):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.stage(0, image_size=self.image_size, patch_size=self.patch_size * 2 ** (len(self.dims) - 1))
        check_choice(self, attention_dropout=[0])  # There are no attention weights to drop.
        if any(dim % 8 for dim in self.dims):
            raise ValueError(f"dims {self.dims} must be multiples of 8")


class FactorisedAttention(Attention):
    def __init__(self, config: ViTConfig, nearby: Callable[[Tensor, Grid], Tensor]) -> None:
        super().__init__(config)
        self.nearby = nearby

    def attend(self, qkv: Tensor, grid: Grid, record: Recorder, bias: Tensor | None = None) -> Tensor:
        """Q·(softmax(K)ᵀ·V)/√d + Q ⊙ conv(V), with the softmax over the tokens."""
        q, k, v = split_qkv(qkv)
        summary = record("summary", k.softmax(dim=2).mT @ v)  # (batch, heads, d, d)
        far = rearrange(q @ (summary * self.scale), "b h n d -> b n (h d)")
        return torch.addcmul(
            far, qkv[:, :, 0].flatten(2), record("nearby", self.nearby(qkv[:, :, 2].flatten(2), grid))
        )


class Stage(nn.Module):
    """Its blocks share one set of convolutions, so the stage owns them."""

    def __init__(self, config: CoaTConfig, index: int) -> None:
        super().__init__()
        own = config.stage(index, channels=config.dims[index - 1], patch_size=2) if index else config.stage(0)
        self.patch_embed = NormedPatches(own)
        self.cls_token = learned_tokens(1, own.dim)
        self.positions = ConditionalPositions(own.dim)
        self.widths = [own.dim * eighths // 8 for eighths in (2, 3, 3)]
        self.filters = nn.ModuleList(
            nn.Conv2d(width, width, size, padding=size // 2, groups=width)
            for width, size in zip(self.widths, (3, 5, 7))
        )
        self.blocks = config.blocks(index)
        for block in self.blocks:
            block.attn = FactorisedAttention(own, self.nearby)

    def nearby(self, values: Tensor, grid: Grid) -> Tensor:
        """Some heads look 3 patches wide, some 5 and some 7. The class token has nothing near it."""
        parts = (to_image(part.contiguous(), grid) for part in values[:, 1:].split(self.widths, dim=2))
        patches = torch.cat([to_tokens(conv(part)) for conv, part in zip(self.filters, parts)], dim=2)
        return F.pad(patches, (0, 0, 1, 0))

    def forward(self, image: Tensor, record: Recorder) -> tuple[Tensor, Grid]:
        grid = self.patch_embed.grid(image)
        x = record(
            "tokens", prepend(self.cls_token, self.patch_embed(image, record))
        )  # (batch, 1 + 3136, 64)
        for index, block in enumerate(self.blocks):
            inside = record.inside(f"blocks.{index}")
            x = block(inside("positioned", self.positions(x, grid)), grid, inside)
        return x, grid


class CoaT(Staged):
    no_attention_maps = "its factorised attention never forms a weight between two tokens"

    def __init__(self, config: CoaTConfig) -> None:
        super().__init__(config)
        self.stages = nn.ModuleList(Stage(config, index) for index in range(len(config.dims)))
        self.norm = nn.LayerNorm(config.dims[-1], eps=config.norm_eps)
        self.head = linear_head(config.dims[-1], config.num_classes)

    def encode_on_grid(self, images: Tensor, record: Recorder) -> tuple[Tensor, Grid]:
        for index, stage in enumerate(self.stages):
            x, grid = stage(images, record.inside(f"stages.{index}"))
            images = to_image(x[:, 1:], grid)  # The next stage starts with a new class token.
        return record("norm", self.norm(x)), grid


NAMED = {
    f"coat_lite_{name}": CoaTConfig(dims=dims, depths=depths, heads=(8,) * 4, mlp_ratios=(8, 8, 4, 4))
    for name, dims, depths in [
        ("tiny", (64, 128, 256, 320), (2, 2, 2, 2)),
        ("mini", (64, 128, 320, 512), (2, 2, 2, 2)),
        ("small", (64, 128, 320, 512), (3, 4, 6, 3)),
    ]
} | {
    f"coat_mini_{side}": CoaTConfig(
        side, step, dims=(32, 80), depths=(2, 2), heads=(4, 4), mlp_ratios=(2, 2), num_classes=10
    )
    for side, step in [(28, 2), (32, 4)]
}
