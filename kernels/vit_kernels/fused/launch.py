"""From tensors to kernel launches. The caller owns the results; here they are filled in.

Every tensor is (batch, heads, tokens, dim) with any strides.
"""

from typing import Any

import torch
from torch import Tensor

from vit_kernels.fused import one_tile, online_backward, online_forward, tuning
from vit_kernels.fused.tuning import ENOUGH_PROGRAMS, Tiles, count_tiles, last_tile
from vit_kernels.interpreter import run_kernel


def forward(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scale: float, out: Tensor, stats: Tensor
) -> None:
    """Fill `out` and, for the online kernels, the two rows of `stats`, which have a place for each query."""
    queries, keys, dim = q.shape[2], k.shape[2], q.shape[3]
    tensors = _strided(q, k, v, _broadcast(mask, q, k), out)
    if tiles := tuning.one_tile(queries, keys, dim, q.element_size(), masked=mask is not None):
        _launch(one_tile.forward, _pairs(q), tiles, q, k, scale, *tensors)
        return
    tiles = tuning.online(keys, dim, q.element_size()).forward
    programs = _pairs(q) * count_tiles(queries, tiles.queries)
    last = last_tile(keys, tiles.keys)
    _launch(online_forward.forward, programs, tiles, q, k, scale, *tensors, *stats.unbind(), LAST_TILE=last)


def backward(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scale: float, out: Tensor, stats: Tensor,
    grad_out: Tensor, grad_q: Tensor, grad_k: Tensor, grad_v: Tensor, learned_bias: bool,
) -> Tensor | None:  # fmt: skip
    """Fill the three gradients. For a learned bias, return partial sums of its gradient."""
    queries, keys, dim = q.shape[2], k.shape[2], q.shape[3]
    bias, mask = mask, _broadcast(mask, q, k)
    if tiles := tuning.one_tile(queries, keys, dim, q.element_size(), masked=mask is not None):
        grad_bias = stats.new_empty(*q.shape[:3], keys) if learned_bias else None
        tensors = _strided(q, k, v, mask, grad_out, grad_q, grad_k, grad_v, grad_bias)
        _launch(one_tile.backward, _pairs(q), tiles, q, k, scale, *tensors)
        return grad_bias

    plan = tuning.online(keys, dim, q.element_size())
    row_stats = (*stats.unbind(), stats.new_empty(q.shape[:3]))  # row_max, log_sum, delta

    tiles = plan.query_gradient
    programs, last = _pairs(q) * count_tiles(queries, tiles.queries), last_tile(keys, tiles.keys)
    tensors = _strided(q, k, v, mask, out, grad_out, grad_q)
    _launch(online_backward.query_gradient, programs, tiles, q, k, scale, *tensors, row_stats, LAST_TILE=last)

    tiles = plan.key_value_gradient
    programs, last = _pairs(q) * count_tiles(keys, tiles.keys), last_tile(queries, tiles.queries)
    tensors = _strided(q, k, v, None if mask is None else mask.mT, grad_out, grad_k, grad_v)
    _launch(
        online_backward.key_value_gradient, programs, tiles, q, k, scale, *tensors, row_stats, LAST_TILE=last
    )

    if bias is None or not learned_bias:
        return None
    return _bias_gradient(q, k, v, bias, scale, grad_out, row_stats, plan.bias_gradient)


def _bias_gradient(
    q: Tensor, k: Tensor, v: Tensor, bias: Tensor, scale: float, grad_out: Tensor,
    row_stats: tuple[Tensor, ...], tiles: Tiles,
) -> Tensor:  # fmt: skip
    batch, queries, keys = q.shape[0], q.shape[2], k.shape[2]
    bias_images, bias_heads, bias_queries, bias_keys = (1,) * (4 - bias.ndim) + bias.shape
    if bias_keys == 1 or q.numel() == 0 or keys == 0:  # Softmax ignores what is added to a whole row.
        return torch.zeros_like(bias)

    query_groups = count_tiles(bias_queries, tiles.queries)
    programs_per_group = bias_heads * query_groups * count_tiles(keys, tiles.keys)
    image_groups = max(bias_images, min(batch, ENOUGH_PROGRAMS // programs_per_group))
    rows = min(queries, query_groups * tiles.queries)
    sums = q.new_empty(image_groups, bias_heads, rows, keys, dtype=torch.float32)

    tensors = _strided(q, k, v, _broadcast(bias, q, k), grad_out, sums)
    groups = batch, image_groups, bias_heads, query_groups
    programs = image_groups * programs_per_group
    _launch(online_backward.bias_gradient, programs, tiles, q, k, scale, *tensors, row_stats, *groups)
    return sums


def _launch(
    kernel: Any,
    programs: int,
    tiles: Tiles,
    q: Tensor,
    k: Tensor,
    scale: float,
    *arguments: Any,
    **constants: int,
) -> None:
    """Run `kernel` on `arguments`, followed by the sizes that every attention kernel takes."""
    _, heads, queries, dim = q.shape
    allows_tf32 = q.dtype == torch.float32 and torch.backends.cuda.matmul.fp32_precision == "tf32"
    run_kernel(
        kernel, programs, q.device, *arguments, float(scale), heads, queries, k.shape[2],
        DIM=dim, DIM_TILE=tuning.tile_for(dim), QUERY_TILE=tiles.queries, KEY_TILE=tiles.keys,
        PRECISION="tf32" if allows_tf32 else "ieee",
        num_warps=tiles.warps, num_stages=tiles.stages, **constants,
    )  # fmt: skip


def _strided(*tensors: Tensor | None) -> list[tuple | None]:
    return [None if x is None else (x, *x.stride()) for x in tensors]


def _broadcast(mask: Tensor | None, q: Tensor, k: Tensor) -> Tensor | None:
    """A view as large as the scores. Its strides are 0 wherever the mask is shared."""
    if mask is None:
        return None
    if mask.dtype == torch.float64:  # scores are fp32, and a wider tile would not fit the chip
        mask = mask.float()
    return mask.expand(*q.shape[:3], k.shape[2])


def _pairs(q: Tensor) -> int:
    return q.shape[0] * q.shape[1]
