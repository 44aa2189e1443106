"""The kernels as one differentiable operation, in eager mode and under torch.compile.

`inputs` is either [qkv] or [q, k, v]. The gradients take the same form, so a packed input gets
one packed gradient, which the kernels write in place.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from vit_kernels.backends import refuse_second_derivative
from vit_kernels.fused import launch, padding, replay


def fused_attention(inputs: Sequence[Tensor], mask: Tensor | None, scale: float, training: bool) -> Tensor:
    """[qkv] gives (batch, tokens, heads * dim), and [q, k, v] gives (batch, heads, queries, dim)."""
    if torch.compiler.is_compiling():  # It refuses one tensor given twice, as in attention(x, x, x).
        return FusedAttention.apply(mask, scale, *(x.view_as(x) for x in inputs))
    if training:
        return FusedAttention.apply(mask, scale, *inputs)
    # With no gradient to record, going through autograd would double the cost of a small call.
    out = _empty_output(inputs)
    replay.run(launch.forward, _settings(out, scale), _padded(mask), out, None, *inputs)
    return out


def _forward(inputs: Sequence[Tensor], mask: Tensor | None, scale: float) -> tuple[Tensor, Tensor]:
    out, stats = _forward_shapes(inputs)
    replay.run(launch.forward, _settings(out, scale), _padded(mask), out, stats, *inputs)
    return out, stats


def _backward(
    inputs: Sequence[Tensor], mask: Tensor | None, scale: float,
    out: Tensor, stats: Tensor, grad_out: Tensor, learned_bias: bool,
) -> list[Tensor]:  # fmt: skip
    grads = [torch.empty_like(x) for x in inputs]
    records = stats.new_empty(stats.shape[0], 4)
    settings = _settings(out, scale)
    padded_mask = transposed_mask = bias_sums = None
    if mask is not None:
        padded_mask = padding.padded(mask)
        call = launch.Call(settings, inputs, padded_mask)
        if not call.one_tile:
            transposed_mask = padding.padded_transpose(mask)
        if learned_bias:
            bias_sums = stats.new_empty(call.bias_sums_shape(mask))

    tensors = padded_mask, transposed_mask, out, stats, grad_out, records, bias_sums, *inputs, *grads
    replay.run(launch.backward, settings, *tensors)
    if mask is not None and bias_sums is not None:
        grads.append(_bias_gradient(mask, bias_sums))
    return grads


def _bias_gradient(bias: Tensor, partial_sums: Tensor) -> Tensor:
    # Softmax ignores a number that is added to a whole row, so such a bias has no gradient.
    if bias.shape[-1:] in [(), (1,)] or partial_sums.numel() == 0:
        return bias.new_zeros(bias.shape)
    return partial_sums.sum_to_size(bias.shape).to(bias.dtype).contiguous()


def _settings(out: Tensor, scale: float) -> launch.Settings:
    allows_tf32 = out.dtype == torch.float32 and torch.backends.cuda.matmul.fp32_precision == "tf32"
    return launch.Settings(out.device, float(scale), allows_tf32)


def _empty_output(inputs: Sequence[Tensor]) -> Tensor:
    """Either way a token's heads lie side by side in memory, as the projection after attention wants them."""
    first = inputs[0]
    if len(inputs) == 1:
        batch, tokens, _, heads, dim = first.shape
        return first.new_empty(batch, tokens, heads * dim)
    _, heads, queries, dim = first.shape
    return first.new_empty_strided(first.shape, (queries * heads * dim, dim, heads * dim, 1))


def _padded(mask: Tensor | None) -> Tensor | None:
    return None if mask is None else padding.padded(mask)


# torch.compile needs the launches as opaque operators, with the shapes of their results.
# Eager calls go round them: an operator's dispatch costs more than a small batch's kernel.
_forward_op = torch.library.custom_op("vit_kernels::attention", _forward, mutates_args=())
_backward_op = torch.library.custom_op("vit_kernels::attention_backward", _backward, mutates_args=())


@_forward_op.register_fake
def _forward_shapes(inputs: Sequence[Tensor], *_: Any) -> tuple[Tensor, Tensor]:
    out = _empty_output(inputs)
    all_queries = out.numel() // inputs[0].shape[-1]
    return out, out.new_empty(all_queries, 2, dtype=torch.float32)


@_backward_op.register_fake
def _backward_shapes(inputs: Sequence[Tensor], mask: Tensor, *others: Any) -> list[Tensor]:
    learned_bias = others[-1]
    return [torch.empty_like(x) for x in inputs] + ([mask.new_empty(mask.shape)] if learned_bias else [])


class FusedAttention(torch.autograd.Function):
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
