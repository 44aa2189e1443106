"""A mask, laid out as the kernels read it. masks.py is their side of this."""

import torch
from torch import Tensor


def padded_length(length: int) -> int:
    """Triton loads 128 bits at a time only from rows that start on a multiple of 16 elements."""
    return (length + 15) // 16 * 16


def padded(mask: Tensor) -> Tensor:
    """The mask with its rows padded. The padding is left unset, since the kernels ignore padding keys."""
    mask = _without_repeats(mask)
    if mask.dtype == torch.float64:  # Scores are fp32, and a wider tile would not fit the chip.
        mask = mask.float()

    length = mask.shape[-1]
    if length == 1 or (length == padded_length(length) and mask.is_contiguous()):
        return mask
    result = mask.new_empty(*mask.shape[:-1], padded_length(length))
    result[..., :length] = mask
    return result


def padded_transpose(mask: Tensor) -> Tensor | None:
    """For the kernel that works on Sᵀ. A mask of one row serves it as it is, and gives None.

    Here the padding is for queries, and is zero: a stray NaN would reach the sums for real keys.
    """
    mask = _without_repeats(mask)
    queries = mask.shape[-2]
    if queries == 1:
        return None
    return padded(torch.nn.functional.pad(mask.mT, (0, padded_length(queries) - queries)))


def _without_repeats(mask: Tensor) -> Tensor:
    """A view in which whatever the caller has expanded has the size 1 again, so that it is copied only once."""
    mask = torch.atleast_2d(mask)
    return mask[tuple(slice(1 if stride == 0 else None) for stride in mask.stride())]
