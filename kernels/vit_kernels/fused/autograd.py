"""The kernels as one differentiable operation, in eager mode and under torch.compile.

`inputs` is either [qkv] or [q, k, v]. The gradients take the same form, so a packed input gets
one packed gradient, which the kernels write in place.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from vit_kernels.backends import refuse_second_derivative
from vit_kernels.fused import launch
from vit_kernels.reference import split_qkv


def _qkv(inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    return split_qkv(inputs[0]) if len(inputs) == 1 else inputs


def _empty_outputs(q: Tensor) -> tuple[Tensor, Tensor]:
    batch, heads, queries, dim = q.shape
    # Both rows of the statistics start on 16 bytes, or Triton would compile a kernel for each case.
    padded = (batch * heads * queries + 3) // 4 * 4
    return q.new_empty(batch, queries, heads, dim), q.new_empty(2, padded, dtype=torch.float32)


def _forward(inputs: Sequence[Tensor], mask: Tensor | None, scale: float) -> tuple[Tensor, Tensor]:
    q, k, v = _qkv(inputs)
    out, stats = _empty_outputs(q)
    launch.forward(q, k, v, mask, scale, out.transpose(1, 2), stats)
    return out, stats


def _backward(
    inputs: Sequence[Tensor], mask: Tensor | None, scale: float,
    out: Tensor, stats: Tensor, grad_out: Tensor, learned_bias: bool,
) -> list[Tensor]:  # fmt: skip
    grads = [torch.empty_like(x) for x in inputs]
    (q, k, v), (grad_q, grad_k, grad_v) = _qkv(inputs), _qkv(grads)
    out, grad_out = out.transpose(1, 2), grad_out.transpose(1, 2)
    sums = launch.backward(q, k, v, mask, scale, out, stats, grad_out, grad_q, grad_k, grad_v, learned_bias)
    if mask is not None and sums is not None:
        grads.append(sums.sum_to_size(mask.shape).to(mask.dtype).contiguous())
    return grads


# torch.compile needs the launches as opaque operators, with the shapes of their results.
# Eager calls go round them: an operator's dispatch costs more than a small batch's kernel.
_forward_op = torch.library.custom_op("vit_kernels::attention", _forward, mutates_args=())
_backward_op = torch.library.custom_op("vit_kernels::attention_backward", _backward, mutates_args=())


@_forward_op.register_fake
def _forward_shapes(inputs: Sequence[Tensor], *_: Any) -> tuple[Tensor, Tensor]:
    return _empty_outputs(_qkv(inputs)[0])


@_backward_op.register_fake
def _backward_shapes(inputs: Sequence[Tensor], mask: Tensor, *others: Any) -> list[Tensor]:
    learned_bias = others[-1]
    return [torch.empty_like(x) for x in inputs] + ([mask.new_empty(mask.shape)] if learned_bias else [])


class FusedAttention(torch.autograd.Function):
    """(mask, scale, *inputs) -> (batch, queries, heads, dim)."""

    @staticmethod
    def forward(ctx: Any, mask: Tensor | None, scale: float, *inputs: Tensor) -> Tensor:
        run = _forward_op if torch.compiler.is_compiling() else _forward
        out, stats = run(inputs, mask, scale)
        ctx.save_for_backward(mask, out, stats, *inputs)
        ctx.scale, ctx.learned_bias = scale, mask is not None and mask.requires_grad
        return out

    @staticmethod
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_derivative()
        mask, out, stats, *inputs = ctx.saved_tensors
        run = _backward_op if torch.compiler.is_compiling() else _backward
        grads = run(inputs, mask, ctx.scale, out, stats, grad_out, ctx.learned_bias)
        return grads[-1] if ctx.learned_bias else None, None, *grads[: len(inputs)]
