"""Lesson 4: many heads.

Here `dim` is one head's width, d. It is not always 64.
Replace each `raise NotImplementedError`, then run: vit check 4
"""

from einops import rearrange


def split_heads(x, heads):
    """(batch, tokens, heads·dim) -> (batch, heads, tokens, dim). Head 0 gets the first dim channels."""
    raise NotImplementedError


def merge_heads(x):
    """(batch, heads, tokens, dim) -> (batch, tokens, heads·dim)."""
    raise NotImplementedError


def multi_head_attention(qkv, heads):
    """The QKV layer's output, (batch, tokens, 3·heads·dim) -> (batch, tokens, heads·dim)."""
    raise NotImplementedError
