"""Attention's two public calls: check the input, then hand it to a backend."""

import torch
from torch import Tensor

from vit_kernels import checks, reference, sdpa
from vit_kernels.backends import HAS_TRITON, MAX_HEAD_DIM, Backend, autocast, choose_backend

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

    (batch, tokens, 3, heads, dim) -> (batch, tokens, heads * dim). The other arguments mean
    what they do in `scaled_dot_product_attention`.
    """
    shape = qkv.shape
    if len(shape) != 5 or shape[2] != 3:
        raise ValueError(f"qkv must be (batch, tokens, 3, heads, dim), not {tuple(shape)}")
    batch, tokens, _, heads, dim = shape
    qkv = autocast(qkv)
    checks.check_options(qkv, dim, dropout_p)
    if attn_mask is not None:
        checks.check_mask(attn_mask, qkv, (batch, heads, tokens, tokens))
    scale = dim**-0.5 if scale is None else scale

    training = _needs_gradient(qkv, attn_mask)
    backend = choose_backend(backend, qkv, tokens, training, _obstacle(dim, dropout_p))
    if backend == "triton" and scale > 0:
        return fused_attention([qkv], attn_mask, scale, training)
    q, k, v = reference.split_qkv(qkv)
    return _attend(backend, q, k, v, attn_mask, scale, dropout_p).transpose(1, 2).flatten(2)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    backend: Backend = "auto",
) -> Tensor:
    """softmax(QKᵀ·scale + mask)V, with PyTorch's signature and its layout, (batch, heads, tokens, dim).

    `attn_mask` broadcasts to (batch, heads, queries, keys). A boolean mask is True where a query
    may look; a floating one is added to the scores. A query that may see no key gets zeros.
    `scale` defaults to 1/√dim. With `is_causal`, query i sees only keys 0 to i. With `enable_gqa`,
    a group of query heads shares each head of keys. The kernel has neither, so "auto" gives them to PyTorch.
    """
    if query.is_nested and backend in ("auto", "sdpa"):  # It has no shape to check.
        return sdpa.pytorch_attention(
            query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )

    q, k, v = autocast(query), autocast(key), autocast(value)
    checks.check_q_k_v(q, k, v)
    is_grouped = enable_gqa and not (q.shape[-3:-2] == k.shape[-3:-2] == v.shape[-3:-2])
    if is_grouped:
        checks.check_groups(q, k, v)
    q, k, v = checks.broadcast(q, k, v, keep=3 if is_grouped else 2)
    keys, dim = k.shape[-2:]
    checks.check_options(q, dim, dropout_p)
    if attn_mask is not None:
        checks.check_mask(attn_mask, q, (*q.shape[:-1], keys))
    scale = dim**-0.5 if scale is None else scale

    obstacle = _obstacle(dim, dropout_p) or _unpacked_obstacle(q, v, is_causal, is_grouped)
    backend = choose_backend(backend, q, keys, _needs_gradient(q, k, v, attn_mask), obstacle)
    return _attend(backend, q, k, v, attn_mask, scale, dropout_p, is_causal, is_grouped)


def _attend(
    backend: Backend,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    scale: float,
    dropout_p: float,
    is_causal: bool = False,
    is_grouped: bool = False,
) -> Tensor:
    if is_causal and (backend == "reference" or mask is not None):  # Not all of SDPA's backends take both.
        mask, is_causal = reference.hide_later_keys(mask, q, k), False
    if backend == "reference":
        if is_grouped:
            k, v = reference.repeat_heads(k, q), reference.repeat_heads(v, q)
        return reference.attend(q, k, v, mask, scale, dropout_p)

    if scale <= 0:  # Fused kernels find a row's largest score before they scale it.
        q, scale = (-q, -scale) if scale else (q * 0, 1.0)
    if backend == "triton":
        return fused_attention([q, k, v], mask, scale, _needs_gradient(q, k, v, mask))
    return sdpa.attend(q, k, v, mask, scale, dropout_p, is_causal=is_causal, enable_gqa=is_grouped)


def _needs_gradient(*tensors: Tensor | None) -> bool:
    return torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in tensors)


def _obstacle(dim: int, dropout_p: float) -> str | None:
    """What the kernel lacks for this call, if anything."""
    if dropout_p:
        return "it has no attention dropout"
    if dim > MAX_HEAD_DIM:
        return f"it takes head dims up to {MAX_HEAD_DIM}, not {dim}"
    return None


def _unpacked_obstacle(q: Tensor, v: Tensor, is_causal: bool, is_grouped: bool) -> str | None:
    if is_causal:
        return "it has no is_causal"
    if is_grouped:
        return "it has no grouped queries"
    if q.ndim != 4:
        return f"it takes (batch, heads, tokens, dim), not {q.ndim} dimensions"
    if v.shape[-1] != q.shape[-1]:
        return "it needs values as wide as the queries"
    return None
