"""The depthwise kernels as one differentiable operation, in eager mode and under torch.compile."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from vit_kernels.backends import refuse_second_derivative
from vit_kernels.fused import depthwise
from vit_kernels.fused.tuning import ENOUGH_PROGRAMS, count_tiles
from vit_kernels.interpreter import run_kernel

TOKEN_TILE = 16
FORWARD_WIDTH = 64  # channels in a tile
# The backward pass holds ten sums for each channel, so its tile is as narrow as wide loads allow:
# 16 tokens of 128 bytes give each of 128 threads 16 bytes.
BACKWARD_BYTES = 128


def _lanes(x: Tensor) -> int:
    """How many tiles of tokens lie side by side. A multiple of an image's tokens makes a jump whole images."""
    batch, tokens, channels = x.shape
    multiple = max(1, ENOUGH_PROGRAMS // max(1, tokens * count_tiles(channels, FORWARD_WIDTH)))
    return min(tokens * multiple, count_tiles(batch * tokens, TOKEN_TILE))  # with fewer, there is no jump


def _launch(
    kernel: Any, width: int, x: Tensor, grid: Sequence[int], *tensors: Tensor | None, **constants: Any
) -> None:
    (batch, tokens, channels), lanes = x.shape, _lanes(x)
    run_kernel(
        kernel, lanes * count_tiles(channels, width), x.device,
        x, *tensors, batch * tokens, tokens, *grid, lanes,
        CHANNELS=channels, TOKEN_TILE=TOKEN_TILE, CHANNEL_TILE=width, num_warps=4, **constants,
    )  # fmt: skip


def _forward(x: Tensor, taps: Tensor, grid: Sequence[int], tanh: bool, with_slope: bool) -> list[Tensor]:
    results = _forward_shapes(x, taps, grid, tanh, with_slope)
    slope = results[1] if with_slope else None
    _launch(depthwise.forward, FORWARD_WIDTH, x, grid, taps, results[0], slope, TANH=tanh)
    return results


def _forward_shapes(
    x: Tensor, taps: Tensor, grid: Sequence[int], tanh: bool, with_slope: bool
) -> list[Tensor]:
    return [torch.empty_like(x) for _ in range(1 + with_slope)]


def _backward(x: Tensor, taps: Tensor, grid: Sequence[int], slope: Tensor, grad_out: Tensor) -> list[Tensor]:
    grad_x, sums = torch.empty_like(x), x.new_empty(_lanes(x), *taps.shape, dtype=torch.float32)
    width = BACKWARD_BYTES // x.element_size()
    _launch(depthwise.backward, width, x, grid, taps, slope, grad_out.contiguous(), grad_x, sums)
    return [grad_x, sums.sum(dim=0).to(taps.dtype)]


_forward_op = torch.library.custom_op("vit_kernels::depthwise_gelu", _forward, mutates_args=())
_backward_op = torch.library.custom_op("vit_kernels::depthwise_gelu_backward", _backward, mutates_args=())
_forward_op.register_fake(_forward_shapes)
_backward_op.register_fake(lambda x, taps, *_: [torch.empty_like(x), torch.empty_like(taps)])


class FusedDepthwise(torch.autograd.Function):
    """x is (batch, tokens, channels) and taps (10, channels), both contiguous."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, taps: Tensor, grid: tuple[int, int], tanh: bool, with_slope: bool
    ) -> Tensor:
        run = _forward_op if torch.compiler.is_compiling() else _forward
        out, *slope = run(x, taps, grid, tanh, with_slope)
        ctx.save_for_backward(x, taps, *slope)
        ctx.grid = grid
        return out

    @staticmethod
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_derivative()
        x, taps, slope = ctx.saved_tensors
        run = _backward_op if torch.compiler.is_compiling() else _backward
        return *run(x, taps, ctx.grid, slope, grad_out), None, None, None
