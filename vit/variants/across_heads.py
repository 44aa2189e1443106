"""Attention whose heads trade their maps. It needs every map written out, so no fused kernel applies."""

import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from vit.checks import refuse_mask
from vit.model.attention import Attention
from vit.recording import record
from vit_kernels.reference import split_qkv

MOST_WEIGHTS = 200_000_000  # in one block, for one image


def across_heads(layer: nn.Module, maps: Tensor) -> Tensor:
    """With a linear layer, each new map is a weighted sum of all the heads' maps."""
    mixed = layer(rearrange(maps, "b h queries keys -> b queries keys h"))
    return rearrange(mixed, "b queries keys h -> b h queries keys").contiguous()


class ExplicitAttention(Attention):
    def weights(self, scores: Tensor) -> Tensor:
        """What takes the place of the softmax."""
        raise NotImplementedError

    def drop(self, weights: Tensor) -> Tensor:
        return F.dropout(weights, self.dropout_p, self.training)

    def attend(self, qkv: Tensor, mask: Tensor | None) -> Tensor:
        refuse_mask(self, mask, "mixing the heads' maps would give the hidden keys a weight again")
        if self.heads * qkv.shape[1] ** 2 > MOST_WEIGHTS:
            raise ValueError(f"{qkv.shape[1]:,} tokens are too many for attention that writes out its maps")
        q, k, v = split_qkv(qkv)
        record(self, q=q, k=k, v=v)
        weights = self.weights((q * self.scale) @ k.transpose(-2, -1))
        record(self, weights=weights)
        return rearrange(weights @ v, "b h n d -> b n (h d)")
