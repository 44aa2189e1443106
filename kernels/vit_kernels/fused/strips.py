"""Rows of Q, K or V on the chip, and their products.

A tile's width must be a power of two. A head of 64 fits one tile, but a head of 80 would waste 48
columns of 128. So rows are held as a tuple of tiles side by side, called strips: 64 and 16 wide for
a head of 80. Most heads have one strip, and then each function here is a single operation.
"""

import triton
import triton.language as tl

from vit_kernels.fused.memory import load_tile, store_tile


@triton.jit
def strip_columns(FIRST_STRIP: tl.constexpr, SECOND_STRIP: tl.constexpr):
    """The column numbers of each strip, from their widths."""
    dims = (tl.arange(0, FIRST_STRIP),)
    if SECOND_STRIP > 0:
        dims += (FIRST_STRIP + tl.arange(0, SECOND_STRIP),)
    return dims


@triton.jit
def load_rows(X, rows, dims, OVERHANGS: tl.constexpr = True):
    """X[rows, :]."""
    return [load_tile(X, rows, columns, OVERHANGS) for columns in dims]


@triton.jit
def store_rows(X, rows, dims, strips):
    for strip in tl.static_range(len(dims)):
        store_tile(X, rows, dims[strip], strips[strip])


@triton.jit
def zero_rows(rows, dims):
    """A sum that nothing has been added to yet. Sums are kept in fp32."""
    return [tl.zeros([rows.shape[0], columns.shape[0]], tl.float32) for columns in dims]


@triton.jit
def scaled(strips, factor):
    return [strip * factor for strip in strips]


@triton.jit
def dot_rows(a, b, PRECISION: tl.constexpr):
    """A·Bᵀ: every row of A with every row of B. The strips' products add up."""
    total = tl.dot(a[0], tl.trans(b[0]), input_precision=PRECISION)
    for strip in tl.static_range(1, len(a)):
        total = tl.dot(a[strip], tl.trans(b[strip]), total, input_precision=PRECISION)
    return total


@triton.jit
def mix_rows(weights, b, PRECISION: tl.constexpr, total=None):
    """W·B, added to `total` if there is one: weighted sums of B's rows. Each strip of B gives one strip."""
    weights = weights.to(b[0].dtype)
    result = ()
    for strip in tl.static_range(len(b)):
        so_far = None if total is None else total[strip]
        result += (tl.dot(weights, b[strip], so_far, input_precision=PRECISION),)
    return result


@triton.jit
def dot_same_rows(a, b):
    """Σ A ⊙ B along each row: every row of A with the same row of B."""
    total = tl.sum(a[0].to(tl.float32) * b[0].to(tl.float32), axis=1)
    for strip in tl.static_range(1, len(a)):
        total += tl.sum(a[strip].to(tl.float32) * b[strip].to(tl.float32), axis=1)
    return total
