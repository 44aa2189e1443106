"""`vit.accelerate`: turn on what needs a warm-up."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from vit_kernels.backends import device_obstacle

WORTH_COMPILING = 1_000_000  # images: a minute of compiling saves a small part of each batch's time


def accelerate(model: nn.Module, graphs: bool = True) -> Callable[..., Tensor]:
    """A function that computes `model(...)`, for inference or training, with the model's own weights.

    On a GPU it is compiled, which fuses each residual sum with the LayerNorm after it, and replayed as
    a CUDA graph, which takes Python out of a call. The first calls with each shape are slow.
    To accumulate gradients over several calls, or under DistributedDataParallel, pass `graphs=False`.
    On a CPU, and on a GPU that Triton cannot use, it is the model itself.
    """
    device = next(model.parameters()).device
    if device.type != "cuda" or device_obstacle(device):
        return model
    compiled = torch.compile(model, mode="reduce-overhead" if graphs else None, dynamic=False)
    # Every replay of a graph writes its result to the same memory, and the caller may want to keep it.
    return lambda *inputs: compiled(*inputs).clone()
