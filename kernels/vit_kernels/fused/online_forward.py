"""Attention for any length. A program keeps one tile of queries while the keys stream past.

Softmax needs each row's maximum and sum, which are known only after the last key. The online
softmax works with the maximum so far, and shrinks what it has gathered when a larger one comes.
"""

import triton
import triton.language as tl

from vit_kernels.fused.tiles import (
    finite,
    head_of,
    kernel,
    load_tile,
    my_tile,
    nonzero,
    score_tile,
    store_tile,
)


@triton.jit
def absorb_keys(
    out, row_max, row_sum, q,
    K, V, Mask, rows, columns, dims,
    scale, OVERHANGS: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """One step of the online softmax: take one more tile of keys into account."""
    k, v = load_tile(K, columns, dims), load_tile(V, columns, dims)
    scores, to_base2 = score_tile(q, k, Mask, rows, columns, K.rows, scale, OVERHANGS, PRECISION)

    new_max = tl.maximum(row_max, tl.max(scores, axis=1))
    shift = finite(new_max)
    shrink = tl.exp2((row_max - shift) * to_base2)  # e^(old maximum - new maximum)
    powers = tl.exp2((scores - shift[:, None]) * to_base2)

    row_sum = row_sum * shrink + tl.sum(powers, axis=1)
    out = tl.dot(powers.to(v.dtype), v, acc=out * shrink[:, None], input_precision=PRECISION)
    return out, new_max, row_sum


@kernel
def forward(
    Q, K, V, Mask, Out, RowMax, LogSum,
    scale, heads, queries, keys,
    DIM: tl.constexpr, DIM_TILE: tl.constexpr, QUERY_TILE: tl.constexpr, KEY_TILE: tl.constexpr,
    LAST_TILE: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    image, head, rows = my_tile(heads, queries, QUERY_TILE)
    dims = tl.arange(0, DIM_TILE)
    q = load_tile(head_of(Q, image, head, queries, DIM), rows, dims)
    K, V = head_of(K, image, head, keys, DIM), head_of(V, image, head, keys, DIM)
    if Mask is not None:
        Mask = head_of(Mask, image, head, queries, keys)

    out = tl.zeros([QUERY_TILE, DIM_TILE], tl.float32)
    row_max = tl.full([QUERY_TILE], float("-inf"), tl.float32)
    row_sum = tl.zeros([QUERY_TILE], tl.float32)

    in_full_tiles = keys // KEY_TILE * KEY_TILE
    for first in range(0, in_full_tiles, KEY_TILE):
        columns = first + tl.arange(0, KEY_TILE)
        out, row_max, row_sum = absorb_keys(
            out, row_max, row_sum, q, K, V, Mask, rows, columns, dims, scale, False, PRECISION
        )
    if LAST_TILE > 0:  # 197 keys leave 5 over, so the last tile is only 16 wide.
        rest = in_full_tiles + tl.arange(0, LAST_TILE)
        out, row_max, row_sum = absorb_keys(
            out, row_max, row_sum, q, K, V, Mask, rows, rest, dims, scale, True, PRECISION
        )

    row_sum = nonzero(row_sum)
    store_tile(head_of(Out, image, head, queries, DIM), rows, dims, out * (1.0 / row_sum)[:, None])

    # Two numbers for each query let the backward pass rebuild any weight. They stay apart,
    # because adding the logarithm to a huge maximum would round it away.
    each_query = (image * heads + head).to(tl.int64) * queries + rows
    tl.store(RowMax + each_query, finite(row_max), mask=rows < queries)
    tl.store(LogSum + each_query, tl.log2(row_sum), mask=rows < queries)
