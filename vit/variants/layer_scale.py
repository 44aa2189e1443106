"""LayerScale (Touvron et al., 2021): each branch's result is multiplied by a learned factor for each channel.

The factors start small, so every block starts close to the identity, and a deep stack trains steadily.
"""

from typing import Any

import torch
from torch import Tensor, nn

from vit_kernels.layers import Linear


class ScaledLinear(Linear):
    """A branch's last layer, with the factors."""

    def __init__(self, plain: nn.Linear, start: float) -> None:
        super().__init__(plain.in_features, plain.out_features)
        self.gamma = nn.Parameter(torch.full((plain.out_features,), float(start)))

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) * self.gamma


def add_layer_scale(blocks: Any, start: float) -> None:
    for block in blocks:
        block.attn.proj = ScaledLinear(block.attn.proj, start)
        block.mlp.fc2 = ScaledLinear(block.mlp.fc2, start)
