"""Quicker layers with the same results, and which of a model's layers they stand in for."""

import math
from typing import Any, cast

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from vit.checks import checked_grid
from vit.classifier import Grid
from vit.model.mlp import MLP, DepthwiseMLP
from vit.model.patches import PatchEmbedding
from vit.speed import linear
from vit.speed.copies import CopiedLinear
from vit.speed.twins import is_stock
from vit.variants.across_heads import ExplicitAttention
from vit_kernels import Backend, depthwise_gelu

HIDDEN_AT_ONCE = 2_500_000  # numbers: those of four photos in ViT-B


class FusedMLP(MLP):
    def forward(self, x: Tensor, grid: Grid | None = None) -> Tensor:
        if not linear.is_cpu_inference(self.fc1, x):
            return self.on_tokens(x)
        # A large batch's hidden units would leave the CPU's cache, and need fresh memory in every block.
        tokens = x.flatten(0, -2)
        count = math.ceil(len(tokens) * self.fc1.out_features / HIDDEN_AT_ONCE)
        if count <= 1:
            return self.on_tokens(x)
        results = [self.on_tokens(piece) for piece in tokens.chunk(count)]
        return torch.cat(results).unflatten(0, x.shape[:-1])

    def on_tokens(self, x: Tensor) -> Tensor:
        if isinstance(self.fc1, CopiedLinear):
            x = self.fc1.product(x, self.act)
        else:
            x = linear.linear_gelu(self.fc1, self.act, x)
        return self.fc2(self.drop(x))


class FusedDepthwiseMLP(DepthwiseMLP):
    """The convolution and GELU are one kernel."""

    backend: Backend = "auto"

    def forward(self, x: Tensor, grid: Grid | None = None) -> Tensor:
        return self.on_grid(x, checked_grid(self, grid, tokens=x.shape[1]))

    def on_grid(self, x: Tensor, grid: Grid) -> Tensor:
        weight = self.depthwise.weight
        bias = cast(Tensor, self.depthwise.bias)
        x = depthwise_gelu(self.fc1(x), weight, bias, grid, self.act.approximate, backend=self.backend)
        return self.fc2(self.drop(x))


class PatchProduct(nn.Conv2d):
    """Where the windows do not overlap, a convolution is one matrix product, and faster as one."""

    def forward(self, images: Tensor) -> Tensor:
        height, width = self.kernel_size
        if images.shape[2] % height or images.shape[3] % width:
            return super().forward(images)
        patches = rearrange(images, "b c (rows y) (cols x) -> b rows cols (c y x)", y=height, x=width)
        return F.linear(patches, self.weight.flatten(1), self.bias).permute(0, 3, 1, 2)


class HeadMixProduct(nn.Linear):
    """CaiT and DeepViT mix their heads' maps. With the heads put back in front, no map has to be copied."""

    def forward(self, x: Tensor) -> Tensor:  # (batch, queries, keys, heads)
        maps = x.movedim(-1, 1)
        weight = self.weight.expand(maps.shape[0], -1, -1)
        mixed = torch.baddbmm(self.bias[:, None], weight, maps.flatten(2))
        return mixed.unflatten(2, maps.shape[2:]).movedim(1, -1)


def quicker_class(module: nn.Module, parent: nn.Module | None) -> type[nn.Module]:
    """The class that stands in for this module's. If there is none, it is the module's own."""
    if is_stock(module, nn.Linear) and _mixes_heads(module, parent):
        return HeadMixProduct
    if is_stock(module, nn.Linear) and linear.PREFERS_ONEDNN:
        return linear.OneDNNLinear
    if is_stock(module, nn.Conv2d) and isinstance(parent, PatchEmbedding) and _tiles_the_image(module):
        return PatchProduct
    if type(module) is MLP and is_stock(module.fc1, nn.Linear) and is_stock(module.act, nn.GELU):
        return FusedMLP
    if type(module) is DepthwiseMLP and is_stock(module.act, nn.GELU) and _suits_kernel(module.depthwise):
        return FusedDepthwiseMLP
    return type(module)


def _mixes_heads(layer: nn.Module, parent: nn.Module | None) -> bool:
    if not isinstance(parent, ExplicitAttention) or layer.bias is None:
        return False
    return layer is not parent.qkv and layer is not parent.proj


def _tiles_the_image(conv: Any) -> bool:
    is_dense = conv.groups == 1 and conv.dilation == (1, 1)
    return is_dense and conv.kernel_size == conv.stride and conv.padding == (0, 0)


def _suits_kernel(conv: nn.Conv2d) -> bool:
    """Whether it is the convolution that DepthwiseMLP builds."""
    if not is_stock(conv, nn.Conv2d) or conv.bias is None or conv.padding_mode != "zeros":
        return False
    is_depthwise = conv.groups == conv.in_channels == conv.out_channels
    return (
        is_depthwise and conv.kernel_size == (3, 3) and conv.stride == conv.padding == conv.dilation == (1, 1)
    )
