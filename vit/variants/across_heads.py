"""Attention whose heads trade their maps. It needs every map written out, so no fused kernel applies."""

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from vit.model.attention import Attention
from vit.model.config import Grid
from vit.model.recorder import Recorder
from vit_kernels.reference import split_qkv

MOST_WEIGHTS = 200_000_000  # in one block, for one image


class AcrossHeads(nn.Linear):
    """Each new map is a weighted sum of all the heads' maps: (batch, heads, queries, keys), in and out."""

    def forward(self, maps: Tensor) -> Tensor:
        weight = self.weight.expand(maps.shape[0], -1, -1)
        return torch.baddbmm(self.bias[:, None], weight, maps.flatten(2)).view(maps.shape)


class ExplicitAttention(Attention):
    def weights(self, scores: Tensor) -> Tensor:
        """What takes the place of the softmax."""
        raise NotImplementedError

    def drop(self, weights: Tensor) -> Tensor:
        return F.dropout(weights, self.dropout_p, self.training)

    def attend(self, qkv: Tensor, grid: Grid, record: Recorder, bias: Tensor | None = None) -> Tensor:
        if self.heads * qkv.shape[1] ** 2 > MOST_WEIGHTS:
            raise ValueError(f"{qkv.shape[1]:,} tokens are too many for attention that writes out its maps")
        q, k, v = (record(name, x) for name, x in zip("qkv", split_qkv(qkv)))
        weights = record("weights", self.weights((q * self.scale) @ k.mT))
        return rearrange(weights @ v, "b h n d -> b n (h d)")
