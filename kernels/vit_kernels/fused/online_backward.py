"""Gradients for any length. one_tile.py has the same five formulas without the tiling.

dQ sums over keys, while dK and dV sum over queries. Each sum gets its own kernel, so every
number is written by exactly one program: there are no atomic adds, and every run gives the same bits.
"""

import triton
import triton.language as tl

from vit_kernels.fused.tiles import head_of, kernel, load_tile, my_tile, score_tile, store_tile


@triton.jit
def load_stats(Stats, first, rows, queries):
    """Each query's row_max, log_sum and delta. `first` is where this head's queries start."""
    row_max = tl.load(Stats[0] + first + rows, mask=rows < queries, other=0.0)
    log_sum = tl.load(Stats[1] + first + rows, mask=rows < queries, other=0.0)
    delta = tl.load(Stats[2] + first + rows, mask=rows < queries, other=0.0)
    return row_max, log_sum, delta


@triton.jit
def rebuild(scores, to_base2, grad_weights, stats, KEY_AXIS: tl.constexpr):
    """One tile of the weights P and of dS = P ⊙ (dP - δ), from the forward pass's row statistics."""
    row_max, log_sum, delta = stats
    weights = tl.exp2(
        (scores - tl.expand_dims(row_max, KEY_AXIS)) * to_base2 - tl.expand_dims(log_sum, KEY_AXIS)
    )
    return weights, weights * (grad_weights - tl.expand_dims(delta, KEY_AXIS))


@triton.jit
def score_gradient(
    q, grad_out, stats, K, V, Mask,
    rows, columns, dims,
    scale, OVERHANGS: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """dS for these queries and one tile of keys, and the keys themselves."""
    k, v = load_tile(K, columns, dims), load_tile(V, columns, dims)
    scores, to_base2 = score_tile(q, k, Mask, rows, columns, K.rows, scale, OVERHANGS, PRECISION)
    grad_weights = tl.dot(grad_out, tl.trans(v), input_precision=PRECISION)  # dP = dO·Vᵀ
    _, grad_scores = rebuild(scores, to_base2, grad_weights, stats, 1)
    return grad_scores, k


@kernel
def query_gradient(
    Q, K, V, Mask, Out, GradOut, GradQ, Stats,
    scale, heads, queries, keys,
    DIM: tl.constexpr, DIM_TILE: tl.constexpr, QUERY_TILE: tl.constexpr, KEY_TILE: tl.constexpr,
    LAST_TILE: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """dQ = dS·K/√d for one tile of queries. It runs first, and leaves δ for the other kernels."""
    image, head, rows = my_tile(heads, queries, QUERY_TILE)
    dims = tl.arange(0, DIM_TILE)
    q = load_tile(head_of(Q, image, head, queries, DIM), rows, dims)
    out = load_tile(head_of(Out, image, head, queries, DIM), rows, dims)
    grad_out = load_tile(head_of(GradOut, image, head, queries, DIM), rows, dims)
    K, V = head_of(K, image, head, keys, DIM), head_of(V, image, head, keys, DIM)
    if Mask is not None:
        Mask = head_of(Mask, image, head, queries, keys)

    # δ = Σ P ⊙ dP would need a pass over all keys, but it equals Σ O ⊙ dO, which needs none.
    delta = tl.sum(out.to(tl.float32) * grad_out.to(tl.float32), axis=1)
    first_query = (image * heads + head).to(tl.int64) * queries
    row_max, log_sum, _ = load_stats(Stats, first_query, rows, queries)
    tl.store(Stats[2] + first_query + rows, delta, mask=rows < queries)
    stats = row_max, log_sum, delta

    grad_q = tl.zeros([QUERY_TILE, DIM_TILE], tl.float32)
    in_full_tiles = keys // KEY_TILE * KEY_TILE
    for first in range(0, in_full_tiles, KEY_TILE):
        columns = first + tl.arange(0, KEY_TILE)
        grad_scores, k = score_gradient(
            q, grad_out, stats, K, V, Mask, rows, columns, dims, scale, False, PRECISION
        )
        grad_q = tl.dot(grad_scores.to(k.dtype), k, acc=grad_q, input_precision=PRECISION)
    if LAST_TILE > 0:
        rest = in_full_tiles + tl.arange(0, LAST_TILE)
        grad_scores, k = score_gradient(
            q, grad_out, stats, K, V, Mask, rows, rest, dims, scale, True, PRECISION
        )
        grad_q = tl.dot(grad_scores.to(k.dtype), k, acc=grad_q, input_precision=PRECISION)

    store_tile(head_of(GradQ, image, head, queries, DIM), rows, dims, grad_q * scale)


@triton.jit
def absorb_queries(
    grad_k, grad_v, k, v,
    Q, GradOut, MaskT, Stats, first_query,
    rows, columns, dims, scale, PRECISION: tl.constexpr,
):  # fmt: skip
    """Add one tile of queries to dK and dV. Keys go down the tile and queries across, as in Sᵀ.

    Padding queries need no mask: their dO is zero, so they add nothing.
    """
    q, grad_out = load_tile(Q, rows, dims), load_tile(GradOut, rows, dims)
    stats = load_stats(Stats, first_query, rows, Q.rows)
    scores, to_base2 = score_tile(k, q, MaskT, columns, rows, Q.rows, scale, False, PRECISION)  # Sᵀ
    grad_weights = tl.dot(v, tl.trans(grad_out), input_precision=PRECISION)  # dPᵀ
    weights, grad_scores = rebuild(scores, to_base2, grad_weights, stats, 0)  # Pᵀ, dSᵀ
    grad_v = tl.dot(weights.to(q.dtype), grad_out, acc=grad_v, input_precision=PRECISION)
    grad_k = tl.dot(grad_scores.to(q.dtype), q, acc=grad_k, input_precision=PRECISION)
    return grad_k, grad_v


@kernel
def key_value_gradient(
    Q, K, V, MaskT, GradOut, GradK, GradV, Stats,
    scale, heads, queries, keys,
    DIM: tl.constexpr, DIM_TILE: tl.constexpr, QUERY_TILE: tl.constexpr, KEY_TILE: tl.constexpr,
    LAST_TILE: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """dK = dSᵀ·Q/√d and dV = Pᵀ·dO for one tile of keys, while the queries stream past."""
    image, head, columns = my_tile(heads, keys, KEY_TILE)
    dims = tl.arange(0, DIM_TILE)
    k = load_tile(head_of(K, image, head, keys, DIM), columns, dims)
    v = load_tile(head_of(V, image, head, keys, DIM), columns, dims)
    Q, GradOut = head_of(Q, image, head, queries, DIM), head_of(GradOut, image, head, queries, DIM)
    if MaskT is not None:
        MaskT = head_of(MaskT, image, head, keys, queries)
    first_query = (image * heads + head).to(tl.int64) * queries

    grad_k = tl.zeros([KEY_TILE, DIM_TILE], tl.float32)
    grad_v = tl.zeros([KEY_TILE, DIM_TILE], tl.float32)
    in_full_tiles = queries // QUERY_TILE * QUERY_TILE
    for first in range(0, in_full_tiles, QUERY_TILE):
        rows = first + tl.arange(0, QUERY_TILE)
        grad_k, grad_v = absorb_queries(
            grad_k, grad_v, k, v, Q, GradOut, MaskT, Stats, first_query, rows, columns, dims, scale, PRECISION
        )
    if LAST_TILE > 0:
        rest = in_full_tiles + tl.arange(0, LAST_TILE)
        grad_k, grad_v = absorb_queries(
            grad_k, grad_v, k, v, Q, GradOut, MaskT, Stats, first_query, rest, columns, dims, scale, PRECISION
        )

    store_tile(head_of(GradK, image, head, keys, DIM), columns, dims, grad_k * scale)
    store_tile(head_of(GradV, image, head, keys, DIM), columns, dims, grad_v)


@kernel
def bias_gradient(
    Q, K, V, Bias, GradOut, GradBias, Stats,
    batch, image_groups, head_groups, query_groups,
    scale, heads, queries, keys,
    DIM: tl.constexpr, DIM_TILE: tl.constexpr, QUERY_TILE: tl.constexpr, KEY_TILE: tl.constexpr,
    PRECISION: tl.constexpr,
):  # fmt: skip
    """dS, summed over the images, heads and queries that share a bias, so that it is never stored whole.

    A program takes every `image_groups`-th image, and likewise for heads and tiles of queries.
    Along an axis where nothing is shared there are as many groups as items, and the loop runs once.
    """
    group, query_group, columns = my_tile(query_groups, keys, KEY_TILE)
    image_group, head_group = group // head_groups, group % head_groups
    dims = tl.arange(0, DIM_TILE)

    total = tl.zeros([QUERY_TILE, KEY_TILE], tl.float32)
    for image in range(image_group, batch, image_groups):
        for head in range(head_group, heads, head_groups):
            Keys, Values = head_of(K, image, head, keys, DIM), head_of(V, image, head, keys, DIM)
            HeadBias = head_of(Bias, image, head, queries, keys)
            first_query = tl.cast(image * heads + head, tl.int64) * queries
            for first in range(query_group * QUERY_TILE, queries, query_groups * QUERY_TILE):
                rows = first + tl.arange(0, QUERY_TILE)
                q = load_tile(head_of(Q, image, head, queries, DIM), rows, dims)
                grad_out = load_tile(head_of(GradOut, image, head, queries, DIM), rows, dims)
                stats = load_stats(Stats, first_query, rows, queries)
                grad_scores, _ = score_gradient(
                    q, grad_out, stats, Keys, Values, HeadBias, rows, columns, dims, scale, True, PRECISION
                )
                total += grad_scores

    own_rows = query_group * QUERY_TILE + tl.arange(0, QUERY_TILE)
    store_tile(head_of(GradBias, image_group, head_group, queries, keys), own_rows, columns, total)
