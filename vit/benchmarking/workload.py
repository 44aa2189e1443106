"""The sizes of one attention problem, random inputs of those sizes, and whether they fit in memory."""

from typing import NamedTuple

import torch
from torch import Tensor

from vit_kernels.backends import MAX_HEAD_DIM

PASSES = ("forward", "forward + backward")
# A default batch has at most this many tokens in all: enough to fill a GPU, and quick on a laptop.
TOKENS_IN_A_BATCH = {"cuda": 25_500, "cpu": 2_000, "mps": 2_000}
MEMORY_WITHOUT_A_CARD = 4 * 2**30


class Shape(NamedTuple):
    batch: int
    tokens: int
    heads: int
    dim: int

    def __str__(self) -> str:
        return f"batch {self.batch}, {self.tokens} tokens, {self.heads} heads of {self.dim}"

    @property
    def elements(self) -> int:
        """In Q, and so in K, in V and in the output."""
        return self.batch * self.tokens * self.heads * self.dim

    @property
    def scores(self) -> int:
        return self.batch * self.heads * self.tokens**2

    def memory_needed(self) -> int:
        """An upper estimate of the bytes that it takes to check and time any implementation.

        The check holds four matrices of scores in float64. The timing holds four copies of the inputs
        and of their results, which with the reference's working memory is 40 tensors like Q in fp32.
        """
        return 4 * 8 * self.scores + 40 * 4 * self.elements

    def fitted(self, device: torch.device) -> "Shape":
        """With as much of the batch as there is memory for."""
        return self._replace(batch=fit_batch(self.batch, self._replace(batch=1).memory_needed(), device))


def usable_memory(device: torch.device) -> int:
    """Two thirds of a card, since its allocator wastes some and other programs may hold some."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory * 2 // 3
    return MEMORY_WITHOUT_A_CARD


def fit_batch(batch: int, bytes_per_image: int, device: torch.device) -> int:
    """`batch`, halved until it fits in memory or is 1."""
    while batch > 1 and batch * bytes_per_image > usable_memory(device):
        batch //= 2
    return batch


def choose_shape(tokens: int, batch: int | None, heads: int, dim: int, device: torch.device) -> Shape:
    """The shape with these sizes, if it can be run. The default batch is a power of two."""
    sizes = {"tokens": tokens, "batch": 1 if batch is None else batch, "heads": heads, "dim": dim}
    for name, size in sizes.items():
        if not isinstance(size, int) or size < 1:
            raise ValueError(f"{name} must be a whole number, 1 or more, not {size!r}")
    if dim > MAX_HEAD_DIM:
        raise ValueError(f"the kernel takes head dims up to {MAX_HEAD_DIM}, not {dim}")

    shape = Shape(**sizes)
    if batch is None:
        images = max(1, TOKENS_IN_A_BATCH[device.type] // tokens)
        shape = shape._replace(batch=2 ** (images.bit_length() - 1)).fitted(device)
    needed, usable = shape.memory_needed(), usable_memory(device)
    if needed > usable:
        raise ValueError(
            f"{shape} needs about {needed // 2**30 + 1:,} GiB, and the limit on {device} is "
            f"{usable // 2**30}: choose fewer tokens or heads, or a smaller batch"
        )
    return shape


def random_inputs(shape: Shape, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    """The packed QKV, and a gradient for the output. They are the same for every implementation."""
    batch, tokens, heads, dim = shape
    torch.manual_seed(0)
    qkv = torch.randn(batch, tokens, 3, heads, dim, dtype=dtype, device=device)
    grad_out = torch.randn(batch, tokens, heads * dim, dtype=dtype, device=device)
    return qkv, grad_out
