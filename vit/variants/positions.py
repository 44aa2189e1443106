"""Other ways to tell attention where the patches are. The textbook's way is a learned table.

sincos     a fixed table of waves: nothing to learn, and nothing to resize
relative   a learned bias on each score, by how far apart the two patches lie
peg        a depthwise convolution after the first block: its zero border shows where the edges are
rope       Q and K are rotated by their place, so that their product depends on the distance alone
"""

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from vit.checks import checked_grid
from vit.classifier import Grid
from vit.model import ViTConfig
from vit.model.patches import split_prefix, to_image, to_tokens
from vit.model.positions import resize_positions
from vit.variants.parts import GridAttention, VariantBlock, packed_qkv
from vit_kernels.checks import check_mask


def places(grid: Grid, device: torch.device) -> tuple[Tensor, Tensor]:
    """Each patch's row y and column x."""
    index = torch.arange(grid[0] * grid[1], device=device)
    return index // grid[1], index % grid[1]


def angles(grid: Grid, count: int, base: float, device: torch.device) -> tuple[Tensor, Tensor]:
    """x·ω and y·ω, for `count` speeds ω from 1 down towards 1/base: two of (patches, count)."""
    y, x = places(grid, device)
    speeds = base ** (-torch.arange(count, device=device) / count)
    return x[:, None] * speeds, y[:, None] * speeds


def sincos(grid: Grid, dim: int, device: torch.device) -> Tensor:
    """(patches, dim)."""
    x, y = angles(grid, dim // 4, 10000, device)
    return torch.cat([x.sin(), x.cos(), y.sin(), y.cos()], dim=1)


class RelativeBias(nn.Module):
    """One number for each head and each (Δy, Δx) that can occur on the grid."""

    def __init__(self, grid: Grid, heads: int) -> None:
        super().__init__()
        self.span = 2 * grid[0] - 1, 2 * grid[1] - 1
        self.table = nn.Parameter(nn.init.normal_(torch.empty(self.span[0] * self.span[1], heads), std=0.02))

    def forward(self, grid: Grid) -> Tensor:
        """(heads, queries, keys)."""
        span = 2 * grid[0] - 1, 2 * grid[1] - 1
        table = resize_positions(self.table[None], self.span, span, antialias=True)[0]
        y, x = places(grid, table.device)
        # The table's middle is the distance (0, 0).
        row = y[:, None] - y + grid[0] - 1
        column = x[:, None] - x + grid[1] - 1
        index = row * span[1] + column
        return rearrange(F.embedding(index, table), "q k h -> h q k").contiguous()


class RelativeAttention(GridAttention):
    def __init__(self, config: ViTConfig) -> None:
        super().__init__(config)
        self.relative = RelativeBias(config.grid, config.heads)
        # The class token is at no distance. It has a bias for asking a patch, for being asked, and for itself.
        self.class_bias = nn.Parameter(torch.zeros(3, config.heads, 1, 1))

    def mix(self, x: Tensor, mask: Tensor | None, grid: Grid) -> Tensor:
        batch, tokens, _ = x.shape
        qkv = packed_qkv(self, x)
        bias = self.bias(grid, tokens)
        if mask is not None:
            check_mask(mask, qkv, (batch, self.heads, tokens, tokens))
            bias = torch.where(mask, bias, -torch.inf) if mask.dtype == torch.bool else bias + mask
        return self.attend(qkv, bias)

    def bias(self, grid: Grid, tokens: int) -> Tensor:
        """(heads, queries, keys)."""
        prefix = tokens - grid[0] * grid[1]
        is_class = torch.arange(tokens, device=self.class_bias.device) < prefix
        asks, is_asked, itself = self.class_bias
        among_patches = F.pad(self.relative(grid), (prefix, 0, prefix, 0))
        patch_rows = torch.where(is_class, is_asked, among_patches)
        class_rows = torch.where(is_class, itself, asks)
        return torch.where(is_class[:, None], class_rows, patch_rows)


def rotate(x: Tensor, angle: Tensor) -> Tensor:
    """Take neighbouring channels as points in a plane, and turn each by its angle."""
    a, b = x.unflatten(-1, (-1, 2)).unbind(-1)
    cos, sin = angle.cos(), angle.sin()
    return torch.stack([a * cos - b * sin, a * sin + b * cos], dim=-1).flatten(-2).to(x.dtype)


class RotaryAttention(GridAttention):
    def mix(self, x: Tensor, mask: Tensor | None, grid: Grid) -> Tensor:
        qk, v = packed_qkv(self, x).split([2, 1], dim=2)
        angle = torch.cat(angles(grid, v.shape[-1] // 4, 100, x.device), dim=1)  # half by x, half by y
        angle = F.pad(angle, (0, 0, x.shape[1] - len(angle), 0))  # The class token is not turned.
        qk = rotate(qk, angle[:, None, None])
        return self.attend(torch.cat([qk, v], dim=2), mask)


class ConditionalPositions(nn.Module):
    """patches + depthwise 3×3 of the patches."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.proj = nn.Conv2d(dim, dim, 3, padding=1, groups=dim)

    def forward(self, x: Tensor, grid: Grid | None = None) -> Tensor:
        grid = checked_grid(self, grid, tokens=x.shape[1])
        prefix, patches = split_prefix(x, grid)
        return torch.cat([prefix, patches + to_tokens(self.proj(to_image(patches, grid)))], dim=1)


class BlockThenPositions(VariantBlock):
    def __init__(self, config: ViTConfig, drop_path: float = 0.0, layer_scale: float | None = None) -> None:
        super().__init__(config, drop_path, layer_scale=layer_scale)
        self.positions = ConditionalPositions(config.dim)

    def forward(self, x: Tensor, *, grid: Grid | None = None, mask: Tensor | None = None) -> Tensor:
        return self.positions(super().forward(x, grid=grid, mask=mask), grid)
