"""What every attention kernel shares: which tile is this program's, and the scores of one tile."""

import triton
import triton.language as tl

from vit_kernels.fused.masks import apply_mask, load_mask
from vit_kernels.fused.strips import dot_rows

# The most negative finite number in fp32. A row's maximum starts here, and not at -∞, because a row
# whose keys are all masked would keep that maximum, and -∞ - (-∞) is NaN.
LOWEST = tl.constexpr(-3.4028234663852886e38)

# Triton compiles a kernel anew when an integer argument becomes 1 or a multiple of 16.
# That pays for strides, which decide how wide a load can be, and not for sizes.
SIZES = ["batch", "heads", "queries", "keys", "image_groups", "head_groups", "query_groups"]
kernel = triton.jit(do_not_specialize=SIZES)


@triton.jit
def my_tile(heads, length, TILE: tl.constexpr):
    """This program's image, head and TILE rows out of `length`.

    The grid has one axis, since the others stop at 65,535. A head's tiles are neighbours on it,
    so they run together and share what they read in the L2 cache.
    """
    tiles = tl.cdiv(length, TILE)
    pair, tile = tl.program_id(0) // tiles, tl.program_id(0) % tiles
    return pair // heads, pair % heads, tile * TILE + tl.arange(0, TILE)


@triton.jit
def in_full_tiles(length, TILE: tl.constexpr, HAS_FULL_TILE: tl.constexpr):
    """How much of `length` the full tiles cover: 192 of 197.

    If the loop over them might not run at all, NVIDIA's assembler makes an H100 wait after every
    product. So the compiler is told when it will.
    """
    covered = length // TILE * TILE
    if HAS_FULL_TILE:
        tl.assume(covered > 0)
    return covered


@triton.jit
def score_tile(q, k, Mask, rows, columns, keys, scale, OVERHANGS: tl.constexpr, PRECISION: tl.constexpr):
    """The scores of these queries against these keys, and a factor for `exp2(scores * to_base2)`.

    GPUs compute 2ˣ, not eˣ, so every score meets a factor log₂e. When there is no bias to add, the
    scores are plain QKᵀ and 1/√d rides along in that factor, which saves a multiplication for each.
    """
    mask = None if Mask is None else load_mask(Mask, rows, columns)
    scores, to_base2 = apply_mask(dot_rows(q, k, PRECISION), mask, scale)  # QKᵀ
    if OVERHANGS:  # A padding key scores 0, and e⁰ = 1 would give it a share of the softmax.
        scores = tl.where(columns[None, :] < keys, scores, float("-inf"))
    return scores, to_base2


@triton.jit
def nonzero(row_sum):
    """A row whose keys are all masked sums to 0. Divide by 1 there, and its weights stay 0."""
    return tl.where(row_sum == 0.0, 1.0, row_sum)
