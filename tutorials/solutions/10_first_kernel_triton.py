"""Solutions to exercises/10_first_kernel_triton.py."""

import triton
import triton.language as tl


@triton.jit
def softmax_kernel(X, Out, columns, TILE: tl.constexpr):
    offsets = tl.arange(0, TILE)
    at, real = tl.program_id(0) * columns + offsets, offsets < columns
    x = tl.load(X + at, mask=real, other=float("-inf"))
    powers = tl.exp(x - tl.max(x))
    tl.store(Out + at, powers / tl.sum(powers), mask=real)


@triton.jit
def attention_kernel(Q, K, V, Out, tokens, scale, TILE: tl.constexpr, DIM: tl.constexpr):
    rows = tl.arange(0, TILE)
    at = (tl.program_id(0) * tokens + rows[:, None]) * DIM + tl.arange(0, DIM)[None, :]
    real = rows[:, None] < tokens
    q = tl.load(Q + at, mask=real, other=0.0)
    k = tl.load(K + at, mask=real, other=0.0)
    v = tl.load(V + at, mask=real, other=0.0)
    scores = tl.dot(q, tl.trans(k)) * scale
    scores = tl.where(rows[None, :] < tokens, scores, float("-inf"))
    powers = tl.exp(scores - tl.max(scores, axis=1, keep_dims=True))
    weights = powers / tl.sum(powers, axis=1, keep_dims=True)
    tl.store(Out + at, tl.dot(weights, v), mask=real)
