"""Masks and biases: loading a tile of one, and what it does to the scores.

A mask's rows are padded to a multiple of 16, so that they load 128 bits at a time. A mask that all
queries share, as for padding or merged tokens, comes without a row stride, and one row of it is loaded.
The compiler knows how long a tuple is, so the choice between the two costs nothing when the kernel runs.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from vit_kernels.fused.memory import head_of, load_tile, start_of

LOG2_E = tl.constexpr(1.4426950408889634)


class SharedRow(NamedTuple):
    start: tl.tensor
    stride: tl.tensor
    length: tl.tensor


@triton.jit
def mask_of(Mask, image, head, queries, keys):
    """One head's mask, as a SharedRow or a Matrix."""
    padded_keys = tl.cdiv(keys, 16) * 16
    if len(Mask) == 5:  # It has no row stride.
        Head = SharedRow(start_of(Mask, image, head), tl.cast(Mask[4], tl.int64), padded_keys)
    else:
        Head = head_of(Mask, image, head, queries, padded_keys)
    return Head


@triton.jit
def load_mask(Mask, rows, columns):
    """Mask[rows, columns], or one row that broadcasts to it."""
    if len(Mask) == 3:  # It is a SharedRow.
        mask = tl.load(Mask.start + columns * Mask.stride, mask=columns < Mask.length, other=0.0)[None, :]
    else:
        mask = load_tile(Mask, rows, columns)
    return mask


@triton.jit
def transposed_mask_of(MaskT, image, head, queries, keys):
    """For the kernel that works on Sᵀ. MaskT is a transposed copy of the mask, or a shared row as it is."""
    if len(MaskT) == 5:
        Head = mask_of(MaskT, image, head, queries, keys)
    else:
        Head = mask_of(MaskT, image, head, keys, queries)
    return Head


@triton.jit
def load_transposed_mask(MaskT, rows, columns):
    """Mask[rows, columns]ᵀ."""
    if len(MaskT) == 3:
        mask = tl.trans(load_mask(MaskT, rows, columns))
    else:
        mask = load_tile(MaskT, columns, rows)
    return mask


@triton.jit
def apply_mask(scores, mask, scale):
    """The masked scores and their factor, as `score_tile` returns them. A bias is added after the scale."""
    to_base2 = scale * LOG2_E
    if mask is not None:
        if mask.dtype.is_floating():
            scores = scores * scale + mask.to(tl.float32)
            to_base2 = LOG2_E
        else:
            scores = tl.where(mask != 0, scores, float("-inf"))
    return scores, to_base2
