"""Attention in which some tokens ask and others answer."""

import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from vit.classifier import Grid
from vit.model import ViTConfig
from vit.model.block import branch_dropout
from vit.model.mlp import MLPS
from vit.recording import record
from vit_kernels import Backend, scaled_dot_product_attention
from vit_kernels.reference import attention_weights


class CrossAttention(nn.Module):
    """Queries from `x`, keys and values from `context`. The result is shaped like `x`."""

    def __init__(self, config: ViTConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.scale = config.head_dim**-0.5
        self.dropout_p = config.attention_dropout
        self.backend: Backend = "auto"
        self.proj = nn.Linear(config.dim, config.dim)
        self.q = nn.Linear(config.dim, config.dim)
        self.kv = nn.Linear(config.dim, 2 * config.dim)

    def forward(self, x: Tensor, context: Tensor, mask: Tensor | None = None) -> Tensor:
        q = rearrange(self.q(x), "b n (h d) -> b h n d", h=self.heads)
        record(self, q=q)
        k, v = rearrange(self.kv(context), "b n (two h d) -> two b h n d", two=2, h=self.heads)
        mixed = self.attend(q, k, v, mask)
        return self.proj(rearrange(mixed, "b h n d -> b n (h d)"))

    def attend(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
        dropout_p = self.dropout_p if self.training else 0.0
        if self.backend != "reference":
            return scaled_dot_product_attention(
                q, k, v, mask, dropout_p, scale=self.scale, backend=self.backend
            )
        weights = attention_weights(q, k, mask, self.scale)
        record(self, weights=weights)
        return F.dropout(weights, dropout_p) @ v


class ClassAttention(CrossAttention):
    """Only the class token asks. That costs one row of scores, not one for every token."""

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:  # type: ignore[override]
        """(batch, tokens, dim) -> (batch, 1, dim). Of a mask with a row for every token, it reads the first."""
        if mask is not None and mask.ndim > 1:
            mask = mask[..., :1, :]
        return super().forward(x[:, :1], x, mask)


class CrossBlock(nn.Module):
    """A block whose tokens attend to `context` and not to each other. Both go through the same first norm."""

    def __init__(self, config: ViTConfig, drop_path: float = 0.0) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(config.dim, eps=config.norm_eps)
        self.attn = CrossAttention(config)
        self.norm2 = nn.LayerNorm(config.dim, eps=config.norm_eps)
        self.mlp = MLPS[config.mlp](config)
        self.drop = branch_dropout(drop_path, config.dropout)

    def forward(
        self, x: Tensor, context: Tensor, *, grid: Grid | None = None, mask: Tensor | None = None
    ) -> Tensor:
        x = x + self.drop(self.attn(self.norm1(x), self.norm1(context), mask))
        return x + self.drop(self.mlp(self.norm2(x), grid))
