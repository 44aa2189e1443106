"""Multi-head self-attention: every token gathers from every other, in 12 independent ways."""

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

import vit_kernels
from vit.model.config import ViTConfig
from vit.recording import record
from vit_kernels.checks import check_mask


class Attention(nn.Module):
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
        """softmax(QKᵀ/√d)·V for each head. A fused kernel computes the same without storing the weights."""
        dropout_p = self.dropout_p if self.training else 0.0
        if self.backend != "reference":
            return vit_kernels.attention(qkv, mask, self.scale, dropout_p=dropout_p, backend=self.backend)

        q, k, v = rearrange(qkv, "b n three h d -> three b h n d")  # three of (batch, 12, 50, 64)
        record(self, qkv_split=qkv.flatten(3), q=q, k=k, v=v)
        scores = (q * self.scale) @ k.mT  # (batch, 12, 50, 50)
        weights = softmax(scores, mask)  # (batch, 12, 50, 50)
        record(self, weights=weights)
        mixed = F.dropout(weights, dropout_p) @ v  # (batch, 12, 50, 64)
        return rearrange(mixed, "b h n d -> b n (h d)")  # (batch, 50, 768)


def softmax(scores: Tensor, mask: Tensor | None) -> Tensor:
    """Over the keys. A boolean mask is True where a query may look, and any other is added to the scores."""
    if mask is None:
        return scores.softmax(dim=-1)
    check_mask(mask, scores, scores.shape)
    masked = scores.masked_fill(~mask, -torch.inf) if mask.dtype == torch.bool else scores + mask
    # A query that may see no key would get 0/0. It takes nothing instead.
    blind = masked.isneginf().all(dim=-1, keepdim=True)
    weights = masked.masked_fill(blind, 0).softmax(dim=-1)
    return weights.masked_fill(blind, 0).to(scores.dtype)
