"""Attention in which some tokens ask and others answer."""

from einops import rearrange
from torch import Tensor

from vit.model import ViTConfig
from vit.model.attention import Attention
from vit.model.config import NO_GRID, Grid
from vit.model.recorder import SILENT, Recorder
from vit_kernels import scaled_dot_product_attention
from vit_kernels.layers import Linear
from vit_kernels.reference import attention_weights


class CrossAttention(Attention):
    def __init__(self, config: ViTConfig) -> None:
        super().__init__(config)
        del self.qkv
        self.q, self.kv = Linear(config.dim, config.dim), Linear(config.dim, 2 * config.dim)

    def between(self, asking: Tensor, answering: Tensor, record: Recorder = SILENT) -> Tensor:
        """Queries from the first, keys and values from the second. The result is shaped like the first."""
        q = record("q", rearrange(self.q(asking), "b n (h d) -> b h n d", h=self.heads))
        k, v = rearrange(
            record("kv", self.kv(answering)), "b n (two h d) -> two b h n d", two=2, h=self.heads
        )
        if record.active:
            record("weights", attention_weights(q, k))
        dropout_p = self.dropout_p if self.training else 0.0
        mixed = scaled_dot_product_attention(q, k, v, dropout_p=dropout_p, backend=self.backend)
        return record("proj", self.proj(record("mixed", rearrange(mixed, "b h n d -> b n (h d)"))))


class ClassAttention(CrossAttention):
    """Only the class token asks. That costs one row of scores, not one for every token."""

    def forward(
        self, x: Tensor, grid: Grid = NO_GRID, record: Recorder = SILENT, keep: int | None = 1
    ) -> Tensor:
        return self.between(x[:, :1], x, record)
