"""The floor: the bytes that any attention must move, and the time that no kernel on this card can beat."""

import functools
from typing import NamedTuple

import torch

from vit.benchmarking.workload import PASSES, Shape
from vit_kernels.timing import wall_seconds
from vit_kernels.traffic import Traffic

# In tensors of the output's size. Forward loads Q, K and V, and stores the output.
# Backward loads the three again with the output's gradient, and stores three gradients.
LOADED = dict(zip(PASSES, [3, 3 + 4]))
STORED = dict(zip(PASSES, [1, 1 + 3]))
# Forward has QKᵀ and PV. Backward repeats QKᵀ, and has one product each for dP, dQ, dK and dV.
PRODUCTS = dict(zip(PASSES, [2, 2 + 5]))


class Limits(NamedTuple):
    """What a card can do in a second, and how that is known."""

    bytes_per_second: float
    flops_per_second: float
    source: str


# For half precision, by the card's whole name: the PCIe and NVL cards are slower.
KNOWN_LIMITS = {
    "NVIDIA H100 80GB HBM3": Limits(3.0e12, 800e12, "from our table, which has what an H100 sustained"),
    "NVIDIA H200": Limits(4.8e12, 800e12, "from our table: the data sheet's bytes, and an H100's FLOPs"),
}
COPIED_BYTES = 2**29  # several times the largest L2 cache
PRODUCT_SIDE = 8192


def card_limits(device: torch.device, dtype: torch.dtype) -> Limits:
    """From the table, or else measured with a large copy and a large matrix product."""
    name = torch.cuda.get_device_name(device)
    if name in KNOWN_LIMITS and dtype.itemsize == 2:
        return KNOWN_LIMITS[name]
    return measure_limits(torch.cuda.current_device() if device.index is None else device.index, dtype)


@functools.cache
def measure_limits(index: int, dtype: torch.dtype) -> Limits:
    device = torch.device("cuda", index)
    source, target = torch.zeros(2, COPIED_BYTES, dtype=torch.uint8, device=device)
    copy_seconds = wall_seconds(lambda: target.copy_(source), device)
    matrix = torch.randn(PRODUCT_SIDE, PRODUCT_SIDE, dtype=dtype, device=device)
    product_seconds = wall_seconds(lambda: matrix @ matrix, device)
    return Limits(
        bytes_per_second=2 * COPIED_BYTES / copy_seconds,  # each is loaded and stored
        flops_per_second=2 * PRODUCT_SIDE**3 / product_seconds,
        source="measured just now with a large copy and a large product",
    )


def floor_traffic(shape: Shape, dtype: torch.dtype) -> dict[str, Traffic]:
    tensor = shape.elements * dtype.itemsize
    return {which: Traffic(LOADED[which] * tensor, STORED[which] * tensor) for which in PASSES}


def floor_us(shape: Shape, dtype: torch.dtype, device: torch.device) -> dict[str, float] | None:
    """The time of the bytes alone or of the products alone, whichever is longer. Only a card has a floor."""
    if device.type != "cuda":
        return None
    limits = card_limits(device, dtype)
    floors = {}
    for which, traffic in floor_traffic(shape, dtype).items():
        moving = (traffic.loaded + traffic.stored) / limits.bytes_per_second
        multiplying = PRODUCTS[which] * 2 * shape.scores * shape.dim / limits.flops_per_second
        floors[which] = 1e6 * max(moving, multiplying)
    return floors
