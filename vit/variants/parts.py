"""Parts that several variants share."""

import torch
from einops import rearrange
from torch import Tensor, nn

from vit.checks import checked_grid
from vit.classifier import Grid
from vit.model import ViT, ViTConfig
from vit.model.attention import Attention
from vit.model.block import Block
from vit.model.patches import to_tokens
from vit.model.positions import learned_tokens


class LayerScale(nn.Module):
    """A learned factor for each channel of a branch's result (Touvron et al., 2021).

    The factors start small, so every block starts close to the identity, and a deep stack trains steadily.
    """

    def __init__(self, dim: int, start: float) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.full((dim,), float(start)))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gamma


class VariantBlock(Block):
    """The textbook's block, with room for LayerScale and for attention that reads the grid."""

    def __init__(
        self,
        config: ViTConfig,
        drop_path: float = 0.0,
        attn: nn.Module | None = None,
        layer_scale: float | None = None,
    ) -> None:
        super().__init__(config, drop_path, attn)
        self.ls1 = nn.Identity() if layer_scale is None else LayerScale(config.dim, layer_scale)
        self.ls2 = nn.Identity() if layer_scale is None else LayerScale(config.dim, layer_scale)

    def forward(self, x: Tensor, *, grid: Grid | None = None, mask: Tensor | None = None) -> Tensor:
        x = x + self.attention_branch(x, grid, mask)
        return x + self.mlp_branch(x, grid)

    def attention_branch(self, x: Tensor, grid: Grid | None, mask: Tensor | None) -> Tensor:
        x = self.norm1(x)
        x = self.attn(x, mask, grid) if isinstance(self.attn, GridAttention) else self.attn(x, mask)
        return self.drop(self.ls1(x))

    def mlp_branch(self, x: Tensor, grid: Grid | None) -> Tensor:
        x = self.mlp(self.norm2(x), grid)
        return self.drop(self.ls2(x))


class GridAttention(Attention):
    """Attention that needs to know where each patch lies. A VariantBlock tells it."""

    def forward(self, x: Tensor, mask: Tensor | None = None, grid: Grid | None = None) -> Tensor:
        grid = checked_grid(self, grid, tokens=x.shape[1])
        return self.proj(self.mix(x, mask, grid))

    def mix(self, x: Tensor, mask: Tensor | None, grid: Grid) -> Tensor:
        """Everything before the output projection: (batch, tokens, dim), in and out."""
        raise NotImplementedError


class AttentionWithQKV(Attention):
    """It returns its packed QKV beside its result, for a block that has a use for the keys or the values."""

    def forward(self, x: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        qkv = packed_qkv(self, x)
        return self.proj(self.attend(qkv, mask)), qkv


def packed_qkv(attn: Attention, x: Tensor) -> Tensor:
    return rearrange(attn.qkv(x), "b n (three h d) -> b n three h d", three=3, h=attn.heads)


class Stem(nn.Module):
    """A patch embedding of several small convolutions, which leave one pixel of each patch."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.stem = nn.Sequential(*layers)

    def forward(self, images: Tensor) -> Tensor:
        return to_tokens(self.stem(images.contiguous(memory_format=torch.channels_last)))


class WithoutClassToken(ViT):
    """A ViT whose tokens are its patches alone. A subclass says how they are pooled."""

    def add_learned_tokens(self) -> None:
        rows, columns = self.config.grid
        self.pos_embed = learned_tokens(rows * columns, self.config.dim)

    def embed(self, images: Tensor, grid: Grid) -> Tensor:
        return self.drop(self.patch_embed(images) + self.positions(grid))
