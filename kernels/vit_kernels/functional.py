"""Attention's two public calls: check the input, then hand it to a backend."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vit_kernels import reference
from vit_kernels.backends import HAS_TRITON, Backend, UnsupportedError, autocast, choose_backend

if HAS_TRITON:
    from vit_kernels.fused.autograd import fused_attention


def attention(
    qkv: Tensor,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
    *,
    dropout_p: float = 0.0,
    backend: Backend = "auto",
) -> Tensor:
    """Self-attention from the QKV projection's output to the output projection's input.

    (batch, tokens, 3, heads, dim) -> (batch, tokens, heads * dim). The other arguments are
    those of `scaled_dot_product_attention`.
    """
    if qkv.ndim != 5 or qkv.shape[2] != 3:
        raise ValueError(f"qkv must be (batch, tokens, 3, heads, dim), not {tuple(qkv.shape)}")
    qkv = autocast(qkv)
    batch, tokens, _, heads, dim = qkv.shape
    _check_options(qkv, attn_mask, (batch, heads, tokens, tokens), dropout_p)
    scale = dim**-0.5 if scale is None else scale

    # Any one of Q, K and V shows the device, dtype and width of all three.
    sample = qkv[:, :, 0]
    backend = choose_backend(backend, sample, sample, dropout_p)
    if backend == "triton" and scale > 0:
        return fused_attention([qkv], attn_mask, scale, training=True)
    q, k, v = reference.split_qkv(qkv)
    return _attend(backend, q, k, v, attn_mask, scale, dropout_p).transpose(1, 2).flatten(2)


def scaled_dot_product_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
    *,
    dropout_p: float = 0.0,
    backend: Backend = "auto",
) -> Tensor:
    """softmax(QKᵀ·scale + mask)V in PyTorch's layout, (batch, heads, tokens, dim).

    `attn_mask` broadcasts to (batch, heads, queries, keys). A boolean mask is True where a query
    may look; a floating one is added to the scores. A query that may see no key gets zeros.
    `scale` defaults to 1/√dim.
    """
    q, k, v = autocast(q), autocast(k), autocast(v)
    if not (q.device == k.device == v.device and q.dtype == k.dtype == v.dtype):
        found = ", ".join(f"{x.dtype} on {x.device}" for x in (q, k, v))
        raise ValueError(f"q, k and v must share one dtype and one device, not {found}")
    if not (
        q.ndim == k.ndim == v.ndim >= 2
        and k.shape[-1] == q.shape[-1]
        and k.shape[-2] == v.shape[-2]
        and _broadcasts(k.shape[:-2], q.shape[:-2])
        and _broadcasts(v.shape[:-2], q.shape[:-2])
    ):
        raise ValueError(
            "q must be (batch, heads, queries, dim) and k and v (batch, heads, keys, dim), "
            f"not {tuple(q.shape)}, {tuple(k.shape)} and {tuple(v.shape)}"
        )
    _check_options(q, attn_mask, (*q.shape[:-1], k.shape[-2]), dropout_p)
    scale = q.shape[-1] ** -0.5 if scale is None else scale

    k, v = (x.expand(*q.shape[:-2], -1, -1) for x in (k, v))
    return _attend(choose_backend(backend, q, v, dropout_p), q, k, v, attn_mask, scale, dropout_p)


def _attend(
    backend: Backend, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scale: float, dropout_p: float
) -> Tensor:
    if backend == "reference":
        return reference.attend(q, k, v, mask, scale, dropout_p)
    if scale <= 0:  # fused kernels find a row's largest score before they scale it
        q, scale = (-q, -scale) if scale else (q * 0, 1.0)
    if backend == "triton":
        return fused_attention([q, k, v], mask, scale, training=True)
    if mask is not None:
        mask = mask.to(q.dtype) if mask.is_floating_point() else mask
        mask = mask[(None,) * (q.ndim - mask.ndim)]  # SDPA's fast backends take no mask of three dimensions
        if mask.shape[-1] == 1:  # on a GPU, SDPA cannot broadcast along the keys
            mask = mask.repeat_interleave(k.shape[-2], dim=-1)
    out = F.scaled_dot_product_attention(q, k, v, mask, dropout_p, scale=scale)
    if not torch.compiler.is_compiling() and out.grad_fn is not None:
        out.grad_fn.register_hook(_guard_second_derivative)
    return out


def _guard_second_derivative(gradients: tuple[Tensor | None, ...], _: object) -> None:
    """PyTorch's fused backends have none either, and their own error does not say what to do."""

    def refuse(_: object) -> None:
        raise UnsupportedError('fused attention has no second derivative. The "reference" backend has.')

    for gradient in gradients:
        if (
            gradient is not None
            and gradient.grad_fn is not None
            and "NotImplemented" in gradient.grad_fn.name()
        ):
            gradient.grad_fn.register_prehook(refuse)


def _check_options(q: Tensor, mask: Tensor | None, scores_shape: tuple[int, ...], dropout_p: float) -> None:
    if not q.is_floating_point() or q.shape[-1] == 0:
        raise ValueError(
            f"attention needs floats and a head dim of 1 or more, not {q.dtype} and {q.shape[-1]}"
        )
    if not 0 <= dropout_p <= 1:
        raise ValueError(f"dropout_p must be between 0 and 1, not {dropout_p}")
    if mask is None:
        return
    if mask.device != q.device:
        raise ValueError(f"attn_mask must be on the queries' device, {q.device}, not {mask.device}")
    if mask.dtype != torch.bool and not mask.is_floating_point():
        raise ValueError(f"attn_mask must be boolean or floating point, not {mask.dtype}")
    if not _broadcasts(mask.shape, scores_shape):
        raise ValueError(f"attn_mask {tuple(mask.shape)} does not broadcast to the scores, {scores_shape}")


def _broadcasts(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    pairs = zip(reversed(shape), reversed(target))
    return len(shape) <= len(target) and all(size == 1 or size == wanted for size, wanted in pairs)
