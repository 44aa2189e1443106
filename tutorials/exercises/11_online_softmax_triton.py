"""Lesson 11: the online softmax, in Triton.

DIM is one head's width, d, and `scale` is 1/√d: multiply the scores by it.
Replace each `raise NotImplementedError`, then run: vit check 11
"""

import triton
import triton.language as tl


@triton.jit
def online_kernel(Q, K, V, Out, tokens, scale, TILE: tl.constexpr, DIM: tl.constexpr):
    """All four are one head, (tokens, DIM). There is one program for each TILE queries."""
    raise NotImplementedError
