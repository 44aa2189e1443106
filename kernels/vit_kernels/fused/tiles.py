"""The pieces that every attention kernel is built from.

A tensor reaches a kernel as one tuple: its pointer, then its strides for batch, head, row and
column. The kernels therefore read Q, K and V wherever they lie, the packed projection included.
Names in capitals (`Q`) are in the GPU's main memory; small ones (`q`) are tiles on the chip.
To Triton an annotation is an instruction, so only compile-time constants carry one.
"""

from typing import NamedTuple

import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)

# Triton compiles a kernel anew when an integer argument becomes 1 or a multiple of 16.
# That pays for strides, which decide how wide a load can be, and not for sizes.
SIZES = ["batch", "heads", "queries", "keys", "image_groups", "head_groups", "query_groups"]
kernel = triton.jit(do_not_specialize=SIZES)


class Matrix(NamedTuple):
    """One head of one image."""

    start: tl.tensor
    row_stride: tl.tensor
    column_stride: tl.tensor
    rows: tl.tensor
    columns: tl.tensor


@triton.jit
def head_of(Tensor, image, head, rows, columns):
    """Tensor[image, head]. Offsets are 64-bit, because a large batch passes 2³¹ elements."""
    start = Tensor[0] + tl.cast(image, tl.int64) * Tensor[1] + tl.cast(head, tl.int64) * Tensor[2]
    return Matrix(start, tl.cast(Tensor[3], tl.int64), tl.cast(Tensor[4], tl.int64), rows, columns)


@triton.jit
def locate(X, rows, columns):
    """The addresses of X[rows, columns], and which of them exist: a tile may overhang the matrix."""
    addresses = X.start + rows[:, None] * X.row_stride + columns[None, :] * X.column_stride
    return addresses, (rows[:, None] < X.rows) & (columns[None, :] < X.columns)


@triton.jit
def load_tile(X, rows, columns):
    """X[rows, columns], padded with zeros, which add nothing to a product."""
    addresses, inside = locate(X, rows, columns)
    return tl.load(addresses, mask=inside, other=0.0)


@triton.jit
def store_tile(X, rows, columns, tile):
    addresses, inside = locate(X, rows, columns)
    tl.store(addresses, tile.to(X.start.dtype.element_ty), mask=inside)


@triton.jit
def score_tile(
    q, k, Mask, rows, columns, keys,
    scale, OVERHANGS: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """The scores of these queries against these keys, and a factor for `exp2(scores * to_base2)`.

    GPUs compute 2ˣ, not eˣ, so every score meets a factor log₂e. When there is no bias to add,
    the scale rides along in that factor, which saves one multiplication for each score.
    """
    scores = tl.dot(q, tl.trans(k), input_precision=PRECISION)  # QKᵀ
    to_base2 = scale * LOG2_E
    if Mask is not None:
        mask = load_tile(Mask, rows, columns)
        if Mask.start.dtype.element_ty.is_floating():
            scores = scores * scale + mask.to(tl.float32)
            to_base2 = LOG2_E
        else:
            scores = tl.where(mask != 0, scores, float("-inf"))
    if OVERHANGS:  # A padding key scores 0, and e⁰ = 1 would give it a share of the softmax.
        scores = tl.where(columns[None, :] < keys, scores, float("-inf"))
    return scores, to_base2


@triton.jit
def finite(row_max):
    """A row with every key masked has the maximum -∞, and -∞ - (-∞) is NaN. Subtract 0 there."""
    return tl.where(row_max == float("-inf"), 0.0, row_max)


@triton.jit
def nonzero(row_sum):
    """The same row sums to 0. Divide by 1 there, and its weights stay 0."""
    return tl.where(row_sum == 0.0, 1.0, row_sum)


@triton.jit
def my_tile(heads, length, TILE: tl.constexpr):
    """This program's image, head and TILE rows out of `length`.

    The grid has one axis, since the others stop at 65,535. A head's tiles are neighbours on it,
    so they run together and share what they read in the L2 cache.
    """
    tiles = tl.cdiv(length, TILE)
    pair, tile = tl.program_id(0) // tiles, tl.program_id(0) % tiles
    return pair // heads, pair % heads, tile * TILE + tl.arange(0, TILE)
