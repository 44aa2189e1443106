"""Attention when a whole head fits on the chip. One program handles one head of one image.

At 50 tokens the arithmetic is nearly free and the time goes into moving data. These kernels
move the least that is possible: each input is read once and each output is written once.
"""

import triton
import triton.language as tl

from vit_kernels.fused.masks import mask_of
from vit_kernels.fused.memory import head_of, store_tile
from vit_kernels.fused.strips import dot_rows, load_rows, mix_rows, scaled, store_rows, strip_columns
from vit_kernels.fused.tiles import LOWEST, kernel, nonzero, score_tile


@triton.jit
def softmax_parts(scores, to_base2):
    """softmax(scores) = powers * inverse_sum. Subtracting the maximum keeps the powers ≤ 1."""
    row_max = tl.maximum(tl.max(scores, axis=1), LOWEST)
    powers = tl.exp2((scores - row_max[:, None]) * to_base2)
    inverse_sum = 1.0 / nonzero(tl.sum(powers, axis=1))
    return powers, inverse_sum[:, None]


@kernel
def forward(
    Q, K, V, Mask, Out,
    scale, heads, queries, keys,
    DIM: tl.constexpr, FIRST_STRIP: tl.constexpr, SECOND_STRIP: tl.constexpr,
    QUERY_TILE: tl.constexpr, KEY_TILE: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    image, head = tl.program_id(0) // heads, tl.program_id(0) % heads
    rows, columns = tl.arange(0, QUERY_TILE), tl.arange(0, KEY_TILE)
    dims = strip_columns(FIRST_STRIP, SECOND_STRIP)
    if Mask is not None:
        Mask = mask_of(Mask, image, head, queries, keys)

    q = load_rows(head_of(Q, image, head, queries, DIM), rows, dims)  # (64, 64), of which 50 rows are real
    k = load_rows(head_of(K, image, head, keys, DIM), columns, dims)
    v = load_rows(head_of(V, image, head, keys, DIM), columns, dims)

    scores, to_base2 = score_tile(q, k, Mask, rows, columns, keys, scale, True, PRECISION)  # S = QKᵀ
    powers, inverse_sum = softmax_parts(scores, to_base2)  # P = softmax(S/√d)
    out = scaled(mix_rows(powers, v, PRECISION), inverse_sum)  # O = PV

    store_rows(head_of(Out, image, head, queries, DIM), rows, dims, out)


@kernel
def backward(
    Q, K, V, Mask, GradOut,
    GradQ, GradK, GradV, GradBias,
    scale, heads, queries, keys,
    DIM: tl.constexpr, FIRST_STRIP: tl.constexpr, SECOND_STRIP: tl.constexpr,
    QUERY_TILE: tl.constexpr, KEY_TILE: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    image, head = tl.program_id(0) // heads, tl.program_id(0) % heads
    rows, columns = tl.arange(0, QUERY_TILE), tl.arange(0, KEY_TILE)
    dims = strip_columns(FIRST_STRIP, SECOND_STRIP)
    if Mask is not None:
        Mask = mask_of(Mask, image, head, queries, keys)

    q = load_rows(head_of(Q, image, head, queries, DIM), rows, dims)
    k = load_rows(head_of(K, image, head, keys, DIM), columns, dims)
    v = load_rows(head_of(V, image, head, keys, DIM), columns, dims)
    grad_out = load_rows(head_of(GradOut, image, head, queries, DIM), rows, dims)

    # Computing the weights again is cheaper than writing them to memory and reading them back.
    scores, to_base2 = score_tile(q, k, Mask, rows, columns, keys, scale, True, PRECISION)
    powers, inverse_sum = softmax_parts(scores, to_base2)
    weights = powers * inverse_sum

    grad_v = mix_rows(tl.trans(weights.to(v[0].dtype)), grad_out, PRECISION)  # dV = Pᵀ·dO
    store_rows(head_of(GradV, image, head, keys, DIM), columns, dims, grad_v)

    grad_weights = dot_rows(grad_out, v, PRECISION)  # dP = dO·Vᵀ
    delta = tl.sum(weights * grad_weights, axis=1)  # δ = Σ P ⊙ dP, along each row
    grad_scores = weights * (grad_weights - delta[:, None])  # dS = P ⊙ (dP - δ)
    if GradBias is not None:  # The bias is added to S, so dS is its gradient too.
        store_tile(head_of(GradBias, image, head, queries, keys), rows, columns, grad_scores)
    grad_scores = grad_scores.to(q[0].dtype)

    grad_q = scaled(mix_rows(grad_scores, k, PRECISION), scale)  # dQ = dS·K/√d
    store_rows(head_of(GradQ, image, head, queries, DIM), rows, dims, grad_q)
    grad_k = scaled(mix_rows(tl.trans(grad_scores), q, PRECISION), scale)  # dK = dSᵀ·Q/√d
    store_rows(head_of(GradK, image, head, keys, DIM), columns, dims, grad_k)
