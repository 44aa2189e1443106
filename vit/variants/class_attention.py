"""Attention in which only the class token asks. It costs one row of scores, not one for every token."""

from einops import rearrange
from torch import Tensor

from vit.model import ViTConfig
from vit.model.attention import Attention
from vit.model.config import NO_GRID, Grid
from vit.model.recorder import SILENT, Recorder
from vit_kernels import scaled_dot_product_attention
from vit_kernels.layers import Linear
from vit_kernels.reference import attention_weights


class ClassAttention(Attention):
    def __init__(self, config: ViTConfig) -> None:
        super().__init__(config)
        del self.qkv
        self.q, self.kv = Linear(config.dim, config.dim), Linear(config.dim, 2 * config.dim)

    def forward(
        self, x: Tensor, grid: Grid = NO_GRID, record: Recorder = SILENT, keep: int | None = 1
    ) -> Tensor:
        """(batch, tokens, dim) -> (batch, 1, dim)."""
        q = record("q", rearrange(self.q(x[:, :1]), "b 1 (h d) -> b h 1 d", h=self.heads))
        k, v = rearrange(record("kv", self.kv(x)), "b n (two h d) -> two b h n d", two=2, h=self.heads)
        if record.active:
            record("weights", attention_weights(q, k))  # (batch, heads, 1, tokens)
        dropout_p = self.dropout_p if self.training else 0.0
        mixed = scaled_dot_product_attention(q, k, v, dropout_p=dropout_p, backend=self.backend)
        return record("proj", self.proj(record("mixed", rearrange(mixed, "b h 1 d -> b 1 (h d)"))))
