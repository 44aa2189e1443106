"""Axial attention (Ho et al., 2019): each pixel attends to its own column, or to its own row.

One after the other, the two reach the whole map. On 64×64 pixels that takes 2 × 64 scores for each pixel,
where full attention takes 4,096. So attention can work on pixels, and needs no patches.
"""

from typing import Literal

import torch
import torch.nn.functional as F
from einops import einsum, rearrange
from torch import Tensor, nn

import vit_kernels
from vit.model.positions import resize_positions

# Each column, or each row, becomes a sequence of its own in the batch.
LINES = {"column": "(b cols) rows c", "row": "(b rows) cols c"}


class AxialAttention(nn.Module):
    """From a map to a map, (batch, dim, rows, columns). It does not know where in its line a pixel lies."""

    def __init__(self, dim: int, heads: int, along: Literal["column", "row"]) -> None:
        super().__init__()
        self.heads = heads
        self.along = along
        self.backend: vit_kernels.Backend = "auto"
        self.qkv = nn.Sequential(nn.Conv2d(dim, 3 * dim, 1, bias=False), nn.BatchNorm2d(3 * dim))
        self.norm = nn.BatchNorm2d(dim)

    def forward(self, x: Tensor) -> Tensor:
        lines = rearrange(self.qkv(x), f"b c rows cols -> {LINES[self.along]}")
        qkv = lines.unflatten(2, (3, self.heads, -1))  # (lines, length, 3, heads, head dim)
        mixed = self.attend(qkv)  # (lines, length, dim)
        return self.norm(rearrange(mixed, f"{LINES[self.along]} -> b c rows cols", b=x.shape[0]))

    def attend(self, qkv: Tensor) -> Tensor:
        return vit_kernels.attention(qkv, backend=self.backend)


class GatedAxialAttention(AxialAttention):
    """Queries, keys and values each have a learned vector r for every distance (Wang et al., 2020).

    A small data set may not teach those vectors well. So MedT scales each by a learned gate g, which starts low:

        weights = softmax((q·k + g₁·q·r₁ + g₂·k·r₂) / √d)
        result  = Σ weights · (v + g₃·r₃)
    """

    def __init__(self, dim: int, heads: int, along: Literal["column", "row"], length: int) -> None:
        super().__init__(dim, heads, along)
        head_dim = dim // heads
        table = torch.empty(1, 2 * length - 1, 3 * head_dim)  # All heads share it.
        self.relative = nn.Parameter(nn.init.normal_(table))
        self.gates = nn.Parameter(torch.full((3,), 0.1))

    def attend(self, qkv: Tensor) -> Tensor:
        """No fused kernel can do this. The sum over r₃ needs the weights, which such a kernel never stores."""
        q, k, v = rearrange(qkv, "b n three h d -> three b h n d")
        for_q, for_k, for_v = self.gated_positions(q.shape[2])
        scale = q.shape[3] ** -0.5

        scores = (q * scale) @ k.mT  # (lines, heads, queries, keys)
        scores = scores + einsum(q * scale, for_q, "b h i d, i j d -> b h i j")
        scores = scores + einsum(k * scale, for_k, "b h j d, i j d -> b h i j")
        weights = scores.softmax(dim=-1)
        mixed = weights @ v + einsum(weights, for_v, "b h i j, i j d -> b h i d")
        return rearrange(mixed, "b h n d -> b n (h d)")

    def gated_positions(self, length: int) -> Tensor:
        """g·r for each query i and key j: (3, queries, keys, head dim)."""
        learned, wanted = (1, self.relative.shape[1]), (1, 2 * length - 1)
        table = resize_positions(self.relative, learned, wanted, antialias=True)
        place = torch.arange(length, device=table.device)
        distance = place - place[:, None] + length - 1  # The table's middle is the distance 0.
        vectors = rearrange(F.embedding(distance, table[0]), "i j (three d) -> three i j d", three=3)
        return self.gates[:, None, None, None] * vectors
