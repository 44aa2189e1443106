"""Layers that compute from a packed or quantised copy of their weights, and which layers are worth it."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from vit.devices import CPU
from vit.speed import linear
from vit.speed.products import FloatProduct, Int8Product, Product
from vit.speed.twins import is_stock

# In a narrower layer, rounding the input costs as much as the quicker product saves.
NARROWEST = 192


class CopiedLinear(nn.Linear):
    precision: torch.dtype

    @cached_property
    def product(self) -> Product:
        return _product(self.weight, self.bias, self.precision)

    def forward(self, x: Tensor) -> Tensor:
        return self.product(x)


class CopiedPointwise(nn.Conv2d):
    """A 1×1 convolution is a linear layer on each pixel."""

    precision: torch.dtype

    @cached_property
    def product(self) -> Product:
        return _product(self.weight.flatten(1), self.bias, self.precision)

    def forward(self, image: Tensor) -> Tensor:
        return self.product(image.movedim(-3, -1)).movedim(-1, -3)


def is_copied(layer: nn.Module) -> bool:
    return isinstance(layer, CopiedLinear | CopiedPointwise)


def state_of(layer: nn.Module) -> list[tuple[int, list[float]]]:
    """It changes when the layer's weights do, and then their copies are out of date.

    PyTorch counts the changes to a tensor, but not those by a fused optimizer, through `.data` or in
    inference mode. The first values show those.
    """
    return [
        (0 if weight.is_inference() else weight._version, weight.detach().flatten()[:16].tolist())
        for weight in layer.parameters(recurse=False)
    ]


def _product(weight: Tensor, bias: Tensor | None, precision: torch.dtype) -> Product:
    return Int8Product(weight, bias) if precision == torch.int8 else FloatProduct(weight, bias, precision)


def copies_are_quicker(precision: torch.dtype) -> bool:
    """On this computer's CPU. Packing gains PyTorch's default fp32 product, which is MKL's, next to nothing."""
    if precision == torch.bfloat16:
        return torch.backends.mkldnn.is_available() and bool(CPU.get("avx512_bf16"))
    return precision == torch.int8 or (precision == torch.float32 and linear.PREFERS_ONEDNN)


def copied_class(layer: Any) -> type[CopiedLinear | CopiedPointwise] | None:
    """The class that stands in for this layer's, if it is one that gains from a copy."""
    if not is_stock(layer, nn.Linear, nn.Conv2d) or type(layer.weight) is not nn.Parameter:
        return None
    if layer.weight.dtype != torch.float32 or min(layer.weight.shape[:2]) < NARROWEST:
        return None
    if isinstance(layer, nn.Linear):
        return CopiedLinear
    is_pointwise = layer.kernel_size == layer.stride == (1, 1) and layer.padding == (0, 0)
    return CopiedPointwise if is_pointwise and layer.groups == 1 else None
