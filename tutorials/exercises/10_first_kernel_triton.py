"""Lesson 10: one tile, in Triton. print() works inside these kernels.

DIM is one head's width, d, and `scale` is 1/√d: multiply the scores by it.
Replace each `raise NotImplementedError`, then run: vit check 10
"""

import triton
import triton.language as tl


@triton.jit
def softmax_kernel(X, Out, columns, TILE: tl.constexpr):
    """X and Out are (rows, columns), with columns ≤ TILE. There is one program for each row."""
    raise NotImplementedError


@triton.jit
def attention_kernel(Q, K, V, Out, tokens, scale, TILE: tl.constexpr, DIM: tl.constexpr):
    """All four are (heads, tokens, DIM), with tokens ≤ TILE. There is one program for each head."""
    raise NotImplementedError
