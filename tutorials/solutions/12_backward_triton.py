"""Solutions to exercises/12_backward_triton.py."""

import triton
import triton.language as tl


@triton.jit
def backward_kernel(
    Q, K, V, GradOut, GradQ, GradK, GradV, tokens, scale, TILE: tl.constexpr, DIM: tl.constexpr
):
    rows = tl.arange(0, TILE)
    at = (tl.program_id(0) * tokens + rows[:, None]) * DIM + tl.arange(0, DIM)[None, :]
    real = rows[:, None] < tokens
    q = tl.load(Q + at, mask=real, other=0.0)
    k = tl.load(K + at, mask=real, other=0.0)
    v = tl.load(V + at, mask=real, other=0.0)
    grad_out = tl.load(GradOut + at, mask=real, other=0.0)
    scores = tl.dot(q, tl.trans(k)) * scale
    scores = tl.where(rows[None, :] < tokens, scores, float("-inf"))
    powers = tl.exp(scores - tl.max(scores, axis=1, keep_dims=True))
    weights = powers / tl.sum(powers, axis=1, keep_dims=True)
    grad_weights = tl.dot(grad_out, tl.trans(v))
    delta = tl.sum(weights * grad_weights, axis=1, keep_dims=True)
    grad_scores = weights * (grad_weights - delta) * scale
    tl.store(GradQ + at, tl.dot(grad_scores, k), mask=real)
    tl.store(GradK + at, tl.dot(tl.trans(grad_scores), q), mask=real)
    tl.store(GradV + at, tl.dot(tl.trans(weights), grad_out), mask=real)
