"""Solutions to exercises/11_online_softmax_triton.py."""

import triton
import triton.language as tl


@triton.jit
def online_kernel(Q, K, V, Out, tokens, scale, TILE: tl.constexpr, DIM: tl.constexpr):
    rows, dims = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None], tl.arange(0, DIM)[None, :]
    q = tl.load(Q + rows * DIM + dims, mask=rows < tokens, other=0.0)
    row_max = tl.full([TILE, 1], float("-inf"), tl.float32)
    row_sum, out = tl.zeros([TILE, 1], tl.float32), tl.zeros([TILE, DIM], tl.float32)
    for first in range(0, tokens, TILE):
        keys = first + tl.arange(0, TILE)[:, None]
        k = tl.load(K + keys * DIM + dims, mask=keys < tokens, other=0.0)
        v = tl.load(V + keys * DIM + dims, mask=keys < tokens, other=0.0)
        scores = tl.dot(q, tl.trans(k)) * scale
        scores = tl.where(tl.trans(keys) < tokens, scores, float("-inf"))
        new_max = tl.maximum(row_max, tl.max(scores, axis=1, keep_dims=True))
        shrink, powers = tl.exp(row_max - new_max), tl.exp(scores - new_max)
        row_sum = row_sum * shrink + tl.sum(powers, axis=1, keep_dims=True)
        out = out * shrink + tl.dot(powers, v)
        row_max = new_max
    tl.store(Out + rows * DIM + dims, out / row_sum, mask=rows < tokens)
