"""On a CPU, a batch of large images passes through the model a few at a time.

The maps of a whole batch would leave the processor's cache. They would also be too large for the allocator
to keep, so every layer would wait for the operating system to hand it fresh memory.
"""

from functools import cache

import torch
from torch import Tensor, nn

from vit.speed.twins import is_watched

PIXELS_AT_ONCE = 512 * 512


@cache  # torch.compile reuses its work only for the very same class.
def working_in_pieces(kind: type) -> type[nn.Module]:
    """A subclass in which the method that `kind.in_pieces` names splits its batch. Without one, `kind` itself."""
    name = getattr(kind, "in_pieces", None)
    if name is None:
        return kind

    def in_pieces(model: nn.Module, images: Tensor) -> Tensor:
        method = getattr(kind, name)
        if not _may_split(model, images):
            return method(model, images)
        count = max(1, PIXELS_AT_ONCE // images.shape[2:].numel())
        return torch.cat([method(model, piece) for piece in images.split(count)])

    return type(kind.__name__, (kind,), {name: in_pieces, "__module__": kind.__module__})


def _may_split(model: nn.Module, images: Tensor) -> bool:
    if (
        not images.is_cpu
        or torch.is_grad_enabled()
        or torch.compiler.is_compiling()
        or torch.jit.is_tracing()
    ):
        return False
    if images.ndim < 4 or len(images) * images.shape[2:].numel() <= PIXELS_AT_ONCE:
        return False
    # In training, BatchNorm needs the whole batch. A hook expects it too.
    return not any(part.training or is_watched(part) for part in model.modules())
