"""Attention when a whole head fits on the chip. One program handles one head of one image.

At 50 tokens the arithmetic is nearly free and the time goes into moving data. These kernels
move the least that is possible: each input is read once and each output is written once.
"""

import triton
import triton.language as tl

from vit_kernels.fused.tiles import finite, head_of, kernel, load_tile, nonzero, score_tile, store_tile


@triton.jit
def softmax_parts(scores, to_base2):
    """softmax(scores) = powers * inverse_sum. Subtracting the maximum keeps the powers ≤ 1."""
    row_max = finite(tl.max(scores, axis=1))
    powers = tl.exp2((scores - row_max[:, None]) * to_base2)
    inverse_sum = 1.0 / nonzero(tl.sum(powers, axis=1))
    return powers, inverse_sum[:, None]


@kernel
def forward(
    Q, K, V, Mask, Out,
    scale, heads, queries, keys,
    DIM: tl.constexpr, DIM_TILE: tl.constexpr, QUERY_TILE: tl.constexpr, KEY_TILE: tl.constexpr,
    PRECISION: tl.constexpr,
):  # fmt: skip
    image, head = tl.program_id(0) // heads, tl.program_id(0) % heads
    rows, columns, dims = tl.arange(0, QUERY_TILE), tl.arange(0, KEY_TILE), tl.arange(0, DIM_TILE)
    if Mask is not None:
        Mask = head_of(Mask, image, head, queries, keys)

    q = load_tile(head_of(Q, image, head, queries, DIM), rows, dims)  # (64, 64), of which 50 rows are real
    k = load_tile(head_of(K, image, head, keys, DIM), columns, dims)
    v = load_tile(head_of(V, image, head, keys, DIM), columns, dims)

    scores, to_base2 = score_tile(q, k, Mask, rows, columns, keys, scale, True, PRECISION)  # S = QKᵀ/√d
    powers, inverse_sum = softmax_parts(scores, to_base2)  # P = softmax(S)
    out = tl.dot(powers.to(v.dtype), v, input_precision=PRECISION) * inverse_sum  # O = PV

    store_tile(head_of(Out, image, head, queries, DIM), rows, dims, out)


@kernel
def backward(
    Q, K, V, Mask, GradOut,
    GradQ, GradK, GradV, GradBias,
    scale, heads, queries, keys,
    DIM: tl.constexpr, DIM_TILE: tl.constexpr, QUERY_TILE: tl.constexpr, KEY_TILE: tl.constexpr,
    PRECISION: tl.constexpr,
):  # fmt: skip
    image, head = tl.program_id(0) // heads, tl.program_id(0) % heads
    rows, columns, dims = tl.arange(0, QUERY_TILE), tl.arange(0, KEY_TILE), tl.arange(0, DIM_TILE)
    if Mask is not None:
        Mask = head_of(Mask, image, head, queries, keys)

    q = load_tile(head_of(Q, image, head, queries, DIM), rows, dims)
    k = load_tile(head_of(K, image, head, keys, DIM), columns, dims)
    v = load_tile(head_of(V, image, head, keys, DIM), columns, dims)
    grad_out = load_tile(head_of(GradOut, image, head, queries, DIM), rows, dims)

    # Computing the weights again is cheaper than writing them to memory and reading them back.
    scores, to_base2 = score_tile(q, k, Mask, rows, columns, keys, scale, True, PRECISION)
    powers, inverse_sum = softmax_parts(scores, to_base2)
    weights = powers * inverse_sum

    grad_v = tl.dot(tl.trans(weights.to(v.dtype)), grad_out, input_precision=PRECISION)  # dV = Pᵀ·dO
    store_tile(head_of(GradV, image, head, keys, DIM), columns, dims, grad_v)

    grad_weights = tl.dot(grad_out, tl.trans(v), input_precision=PRECISION)  # dP = dO·Vᵀ
    delta = tl.sum(weights * grad_weights, axis=1)  # δ = Σ P ⊙ dP, along each row
    grad_scores = weights * (grad_weights - delta[:, None])  # dS = P ⊙ (dP - δ)
    if GradBias is not None:  # The bias is added to S, so dS is its gradient too.
        store_tile(head_of(GradBias, image, head, queries, keys), rows, columns, grad_scores)
    grad_scores = grad_scores.to(q.dtype)

    grad_q = tl.dot(grad_scores, k, input_precision=PRECISION) * scale  # dQ = dS·K/√d
    store_tile(head_of(GradQ, image, head, queries, DIM), rows, dims, grad_q)
    grad_k = tl.dot(tl.trans(grad_scores), q, input_precision=PRECISION) * scale  # dK = dSᵀ·Q/√d
    store_tile(head_of(GradK, image, head, keys, DIM), columns, dims, grad_k)
