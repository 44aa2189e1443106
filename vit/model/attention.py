"""Multi-head self-attention: every token gathers from every other, in 12 independent ways.

The formula itself, softmax(QKᵀ/√d)·V, is a few lines in vit_kernels/reference.py.
"""

from einops import rearrange
from torch import Tensor, nn

from vit.model.config import NO_GRID, Grid, ViTConfig
from vit.model.recorder import SILENT, Recorder
from vit_kernels import Backend, attention
from vit_kernels.backends import check_backend
from vit_kernels.layers import Linear, Switchable
from vit_kernels.reference import attention_weights, split_qkv


class Attention(Switchable):
    def __init__(self, config: ViTConfig) -> None:
        super().__init__()
        self.heads, self.dropout_p = config.heads, config.attention_dropout
        self.scale = (config.dim // config.heads) ** -0.5  # 1/√64
        self.qkv = Linear(config.dim, 3 * config.dim)
        self.proj = Linear(config.dim, config.dim)

    def forward(
        self, x: Tensor, grid: Grid = NO_GRID, record: Recorder = SILENT, keep: int | None = None
    ) -> Tensor:
        """(batch, 50, 768) -> (batch, 50, 768), or only its first `keep` tokens."""
        mixed = self.attend(self.project(x, record), grid, record)
        mixed = record("mixed", mixed[:, :keep])  # (batch, 50, 768)
        return record("proj", self.proj(mixed))  # (batch, 50, 768)

    def project(self, x: Tensor, record: Recorder) -> Tensor:
        qkv = record("qkv", self.qkv(x))  # (batch, 50, 2304)
        return rearrange(qkv, "b n (three h d) -> b n three h d", three=3, h=self.heads)

    def attend(self, qkv: Tensor, grid: Grid, record: Recorder, bias: Tensor | None = None) -> Tensor:
        """softmax(QKᵀ/√d + bias)·V for each head. It pays no heed to where on the grid a token lies."""
        if record.active:  # A fused backend keeps these on the chip, so work them out to be seen.
            record("qkv_split", qkv.flatten(3))  # (batch, 50, 3, 768)
            q, k, v = split_qkv(qkv)  # three of (batch, 12, 50, 64)
            record("q", q), record("k", k), record("v", v)
            record("weights", attention_weights(q, k, bias, self.scale))  # (batch, 12, 50, 50)

        dropout_p = self.dropout_p if self.training else 0.0
        return attention(qkv, bias, self.scale, dropout_p=dropout_p, backend=self.backend)


def set_backend(model: nn.Module, backend: Backend) -> None:
    """Choose how every fused operation in `model` is computed. The weights stay as they are."""
    check_backend(backend)
    for module in model.modules():
        if isinstance(module, Switchable):
            module.backend = backend
