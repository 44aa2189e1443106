"""Moving tiles between the GPU's main memory and the chip.

A tensor reaches a kernel as a tuple of six: a pointer, an offset from that pointer, and the strides
for image, head, row and column. The kernels therefore read Q, K and V wherever they lie, the packed
projection included.

Names in capitals (`Q`) are in main memory; small ones (`q`) are on the chip.
To Triton an annotation is an instruction, so only compile-time constants carry one.
"""

from typing import NamedTuple

import triton
import triton.language as tl


class Matrix(NamedTuple):
    """One head of one image."""

    start: tl.tensor
    row_stride: tl.tensor
    column_stride: tl.tensor
    rows: tl.tensor
    columns: tl.tensor


@triton.jit
def start_of(Tensor, image, head):
    """Where Tensor[image, head] starts. Offsets are 64-bit, because a large batch passes 2³¹ elements."""
    pointer, offset, image_stride, head_stride = Tensor[:4]
    return pointer + offset + tl.cast(image, tl.int64) * image_stride + tl.cast(head, tl.int64) * head_stride


@triton.jit
def head_of(Tensor, image, head, rows, columns):
    """Tensor[image, head]."""
    row_stride, column_stride = tl.cast(Tensor[4], tl.int64), tl.cast(Tensor[5], tl.int64)
    return Matrix(start_of(Tensor, image, head), row_stride, column_stride, rows, columns)


@triton.jit
def locate(X, rows, columns, OVERHANGS: tl.constexpr):
    """The addresses of X[rows, columns], and which of them exist.

    A tile may hang over the last row. Where the caller knows that it does not, the rows go unchecked.
    """
    addresses = X.start + rows[:, None] * X.row_stride + columns[None, :] * X.column_stride
    inside = columns[None, :] < X.columns
    if OVERHANGS:
        inside = inside & (rows[:, None] < X.rows)
    return addresses, inside


@triton.jit
def load_tile(X, rows, columns, OVERHANGS: tl.constexpr = True):
    """X[rows, columns], padded with zeros, which add nothing to a product."""
    addresses, inside = locate(X, rows, columns, OVERHANGS)
    return tl.load(addresses, mask=inside, other=0.0)


@triton.jit
def store_tile(X, rows, columns, tile):
    addresses, inside = locate(X, rows, columns, True)
    tl.store(addresses, tile.to(X.start.dtype.element_ty), mask=inside)
