"""Attention for any length. A program keeps one tile of queries while the keys stream past.

Softmax needs each row's maximum and sum, which are known only after the last key. The online
softmax works with the maximum so far, and shrinks what it has gathered when a larger one comes.
"""

import triton
import triton.language as tl

from vit_kernels.fused.masks import mask_of
from vit_kernels.fused.memory import head_of
from vit_kernels.fused.stats import entries_of, store_entries
from vit_kernels.fused.strips import load_rows, mix_rows, scaled, store_rows, strip_columns, zero_rows
from vit_kernels.fused.tiles import LOWEST, in_full_tiles, kernel, my_tile, nonzero, score_tile


@triton.jit
def absorb_keys(
    out, row_max, row_sum, q,
    K, V, Mask, rows, columns, dims,
    scale, OVERHANGS: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """One step of the online softmax: take one more tile of keys into account."""
    k = load_rows(K, columns, dims, OVERHANGS)
    v = load_rows(V, columns, dims, OVERHANGS)
    scores, to_base2 = score_tile(q, k, Mask, rows, columns, K.rows, scale, OVERHANGS, PRECISION)

    new_max = tl.maximum(row_max, tl.max(scores, axis=1))
    shrink = tl.exp2((row_max - new_max) * to_base2)  # e^(old maximum - new maximum)
    powers = tl.exp2((scores - new_max[:, None]) * to_base2)

    row_sum = row_sum * shrink + tl.sum(powers, axis=1)
    out = mix_rows(powers, v, PRECISION, total=scaled(out, shrink[:, None]))
    return out, new_max, row_sum


@kernel
def forward(
    Q, K, V, Mask, Out, Stats,
    scale, heads, queries, keys,
    DIM: tl.constexpr, FIRST_STRIP: tl.constexpr, SECOND_STRIP: tl.constexpr,
    QUERY_TILE: tl.constexpr, KEY_TILE: tl.constexpr, PRECISION: tl.constexpr,
    HAS_FULL_TILE: tl.constexpr, LAST_TILE: tl.constexpr,
):  # fmt: skip
    image, head, rows = my_tile(heads, queries, QUERY_TILE)
    dims = strip_columns(FIRST_STRIP, SECOND_STRIP)
    q = load_rows(head_of(Q, image, head, queries, DIM), rows, dims)
    K, V = head_of(K, image, head, keys, DIM), head_of(V, image, head, keys, DIM)
    if Mask is not None:
        Mask = mask_of(Mask, image, head, queries, keys)

    out = zero_rows(rows, dims)
    row_max = tl.full([QUERY_TILE], LOWEST, tl.float32)
    row_sum = tl.zeros([QUERY_TILE], tl.float32)

    covered = in_full_tiles(keys, KEY_TILE, HAS_FULL_TILE)
    for first in range(0, covered, KEY_TILE):
        columns = first + tl.arange(0, KEY_TILE)
        out, row_max, row_sum = absorb_keys(
            out, row_max, row_sum, q, K, V, Mask, rows, columns, dims, scale, False, PRECISION
        )
    if LAST_TILE > 0:  # 197 keys leave 5 over, so the last tile is only 16 wide.
        rest = covered + tl.arange(0, LAST_TILE)
        out, row_max, row_sum = absorb_keys(
            out, row_max, row_sum, q, K, V, Mask, rows, rest, dims, scale, True, PRECISION
        )

    row_sum = nonzero(row_sum)
    out = scaled(out, (1.0 / row_sum)[:, None])
    store_rows(head_of(Out, image, head, queries, DIM), rows, dims, out)

    if Stats is not None:  # A backward pass will follow.
        Stats = entries_of(Stats, image, head, heads, queries, 2)
        store_entries(Stats, rows, queries, (row_max, tl.log2(row_sum)), 2)
