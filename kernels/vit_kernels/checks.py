"""What attention accepts. Every backend refuses the same input, in the same words."""

import torch
from torch import Tensor


def check_q_k_v(q: Tensor, k: Tensor, v: Tensor) -> None:
    if not (q.device == k.device == v.device and q.dtype == k.dtype == v.dtype):
        found = ", ".join(f"{x.dtype} on {x.device}" for x in (q, k, v))
        raise ValueError(f"query, key and value must share one dtype and one device, not {found}")
    if min(q.ndim, k.ndim, v.ndim) < 2 or k.shape[-1] != q.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise _wrong_shapes(q, k, v)


def check_groups(q: Tensor, k: Tensor, v: Tensor) -> None:
    if min(q.ndim, k.ndim, v.ndim) < 3 or q.shape[-3] % k.shape[-3] or q.shape[-3] % v.shape[-3]:
        raise ValueError(
            "with enable_gqa, the query's heads must be a multiple of the key's and the value's, "
            f"not {tuple(q.shape)}, {tuple(k.shape)} and {tuple(v.shape)}"
        )


def broadcast(q: Tensor, k: Tensor, v: Tensor, keep: int) -> tuple[Tensor, Tensor, Tensor]:
    """Views that agree in all but their last `keep` dimensions."""
    leading = q.shape[:-keep], k.shape[:-keep], v.shape[:-keep]
    if leading[0] == leading[1] == leading[2]:
        return q, k, v
    try:
        shape = torch.broadcast_shapes(*leading)
    except RuntimeError:
        raise _wrong_shapes(q, k, v) from None
    q, k, v = (x.expand(*shape, *x.shape[-keep:]) for x in (q, k, v))
    return q, k, v


def check_options(q: Tensor, dim: int, dropout_p: float) -> None:
    if not q.is_floating_point() or dim == 0:
        raise ValueError(f"attention needs floats and a head dim of 1 or more, not {q.dtype} and {dim}")
    if not 0 <= dropout_p <= 1:
        raise ValueError(f"dropout_p must be between 0 and 1, not {dropout_p}")


def check_mask(mask: Tensor, q: Tensor, scores_shape: tuple[int, ...]) -> None:
    if mask.device != q.device:
        raise ValueError(f"attn_mask must be on the queries' device, {q.device}, not {mask.device}")
    if mask.dtype != torch.bool and not mask.is_floating_point():
        raise ValueError(f"attn_mask must be boolean or floating point, not {mask.dtype}")
    pairs = zip(reversed(mask.shape), reversed(scores_shape))
    if mask.ndim > len(scores_shape) or any(size != 1 and size != wanted for size, wanted in pairs):
        raise ValueError(f"attn_mask {tuple(mask.shape)} does not broadcast to the scores, {scores_shape}")


def _wrong_shapes(q: Tensor, k: Tensor, v: Tensor) -> ValueError:
    return ValueError(
        "query must be (batch, heads, queries, dim) and key and value (batch, heads, keys, dim), "
        f"not {tuple(q.shape)}, {tuple(k.shape)} and {tuple(v.shape)}"
    )
