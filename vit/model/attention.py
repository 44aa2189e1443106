"""Multi-head self-attention: every token gathers from every other, in 12 independent ways."""

import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

import vit_kernels
from vit.model.config import ViTConfig
from vit.recording import record
from vit_kernels.reference import masked_softmax


class Attention(nn.Module):
    """A variant may pass in its own `qkv` layer, for instance one that reads wider tokens."""

    def __init__(self, config: ViTConfig, qkv: nn.Linear | None = None) -> None:
        super().__init__()
        self.heads = config.heads
        self.scale = config.head_dim**-0.5  # 1/√64
        self.dropout_p = config.attention_dropout
        self.backend: vit_kernels.Backend = "auto"
        width = config.heads * config.head_dim  # 12 × 64
        self.qkv = qkv or nn.Linear(config.dim, 3 * width)
        self.proj = nn.Linear(width, config.dim)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:  # (batch, 50, 768)
        qkv = self.qkv(x)  # (batch, 50, 2304)
        qkv = rearrange(qkv, "b n (three h d) -> b n three h d", three=3, h=self.heads)
        mixed = self.attend(qkv, mask)  # (batch, 50, 768)
        return self.proj(mixed)  # (batch, 50, 768)

    def attend(self, qkv: Tensor, mask: Tensor | None) -> Tensor:  # (batch, 50, 3, 12, 64)
        """softmax(QKᵀ/√d)·V for each head.

        By default a fused kernel computes it, without ever storing the weights. To run the formula as it
        is written below, and to see what an edit to it does, call `vit.set_backend(model, "reference")`.
        """
        dropout_p = self.dropout_p if self.training else 0.0
        if self.backend != "reference":
            return vit_kernels.attention(qkv, mask, self.scale, dropout_p=dropout_p, backend=self.backend)

        q, k, v = rearrange(qkv, "b n three h d -> three b h n d")  # three of (batch, 12, 50, 64)
        record(self, qkv_split=qkv.flatten(3), q=q, k=k, v=v)

        scores = (q * self.scale) @ k.mT  # (batch, 12, 50, 50)
        weights = scores.softmax(dim=-1) if mask is None else masked_softmax(scores, mask)
        record(self, weights=weights)

        mixed = F.dropout(weights, dropout_p) @ v  # (batch, 12, 50, 64)
        return rearrange(mixed, "b h n d -> b n (h d)")  # (batch, 50, 768)
