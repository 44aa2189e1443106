"""Lesson 12: the backward pass, in Triton.

DIM is one head's width, d, and `scale` is 1/√d: multiply the scores by it.
Replace each `raise NotImplementedError`, then run: vit check 12
"""

import triton
import triton.language as tl


@triton.jit
def backward_kernel(
    Q, K, V, GradOut, GradQ, GradK, GradV, tokens, scale, TILE: tl.constexpr, DIM: tl.constexpr
):
    """All seven are (heads, tokens, DIM), with tokens ≤ TILE. There is one program for each head."""
    raise NotImplementedError
