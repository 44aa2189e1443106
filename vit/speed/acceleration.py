"""`vit.accelerate`: turn on what needs a warm-up."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from vit.diagnosis import compiler_problem, triton_targets

WORTH_COMPILING = 1_000_000  # images: a minute of compiling saves a small part of each batch's time
MOST_GRAPHS = 64  # PyTorch's own limit is 8, and all of our models count against it together


def accelerate(model: nn.Module, graphs: bool = True) -> Callable[..., Tensor]:
    """A function that computes `model(...)`, for inference or training, with the model's own weights.

    On a GPU it is compiled, which fuses each residual sum with the LayerNorm after it, and replayed as
    a CUDA graph, which takes Python out of a call. The first calls with each shape are slow.
    To accumulate gradients over several calls, or under DistributedDataParallel, pass `graphs=False`.
    On a CPU, and on a GPU that Triton cannot use, it is the model itself.
    """
    device = next(model.parameters()).device
    if not triton_targets(device) or compiler_problem(device):
        return model
    compiled = torch.compile(model, mode="reduce-overhead" if graphs else None, dynamic=False)

    @torch._dynamo.config.patch(recompile_limit=MOST_GRAPHS)
    def accelerated(*inputs: Tensor) -> Tensor:
        # Every replay of a graph writes its result to the same memory, and the caller may want to keep it.
        return compiled(*inputs).clone()

    return accelerated
