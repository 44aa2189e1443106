"""Which kernels a call launches, on which grids and with which arguments. replay.py runs them.

`inputs` is either [qkv] or [q, k, v], and the output and the gradients take the matching form.
The kernels see every one of them as (batch, heads, tokens, dim).
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import triton.language as tl
from torch import Tensor

from vit_kernels.fused import one_tile, online_backward, online_forward, tuning
from vit_kernels.fused.bias_gradient import bias_gradient
from vit_kernels.fused.padding import padded_length
from vit_kernels.fused.replay import Launch, View
from vit_kernels.fused.tuning import ENOUGH_PROGRAMS, Tiles, count_tiles, last_tile
from vit_kernels.reference import split_qkv

Arguments = list[View | Tensor | None]


class Settings(NamedTuple):
    """What the launches depend on, besides the tensors."""

    device: torch.device
    scale: float
    allows_tf32: bool


def forward(
    settings: Settings, mask: Tensor | None, out: Tensor, stats: Tensor | None, *inputs: Tensor
) -> list[Launch]:
    """Fill `out`. The online kernel also fills `stats`, if a backward pass needs them."""
    call = Call(settings, inputs, mask)
    arguments = [*call.views(call.q, call.k, call.v), call.mask_view(), *call.views(call.by_head(out))]
    if call.one_tile:
        return [call.whole_heads(one_tile.forward, call.one_tile, arguments)]
    return [call.keys_stream_past(online_forward.forward, call.plan.forward, [*arguments, stats])]


def backward(
    settings: Settings,
    mask: Tensor | None,
    transposed_mask: Tensor | None,
    out: Tensor,
    stats: Tensor,
    grad_out: Tensor,
    records: Tensor,
    bias_sums: Tensor | None,
    *inputs_and_grads: Tensor,
) -> list[Launch]:
    """Fill the inputs' gradients and, for a learned bias, the partial sums of its gradient."""
    half = len(inputs_and_grads) // 2
    call = Call(settings, inputs_and_grads[:half], mask)
    Q, K, V = call.views(call.q, call.k, call.v)
    GradQ, GradK, GradV = call.views(*_as_q_k_v(inputs_and_grads[half:]))
    Out, GradOut = call.views(call.by_head(out), call.by_head(grad_out))
    Mask = call.mask_view()
    GradBias = None if bias_sums is None else View(bias_sums, bias_sums.stride())

    if call.one_tile:
        arguments: Arguments = [Q, K, V, Mask, GradOut, GradQ, GradK, GradV, GradBias]
        return [call.whole_heads(one_tile.backward, call.one_tile, arguments)]

    MaskT = Mask if transposed_mask is None else call.transposed_mask_view(transposed_mask)
    for_q: Arguments = [Q, K, V, Mask, Out, GradOut, GradQ, stats, records]
    for_k_and_v: Arguments = [Q, K, V, MaskT, GradOut, GradK, GradV, records]
    launches = [
        call.keys_stream_past(online_backward.query_gradient, call.plan.query_gradient, for_q),
        call.queries_stream_past(
            online_backward.key_value_gradient, call.plan.key_value_gradient, for_k_and_v
        ),
    ]
    if bias_sums is not None:
        launches.append(call.sum_for_bias(bias_sums.shape, [Q, K, V, Mask, GradOut, GradBias, records]))
    return launches


def is_hopper(device: torch.device) -> bool:
    """Whether this is an H100 or its like. The interpreter follows the plans for one."""
    return device.type != "cuda" or torch.cuda.get_device_capability(device)[0] == 9


class Call:
    """The sizes of one call, and the four ways in which its work is shared out among programs."""

    def __init__(self, settings: Settings, inputs: Sequence[Tensor], mask: Tensor | None) -> None:
        self.settings, self.mask = settings, mask
        self.is_packed = len(inputs) == 1
        self.q, self.k, self.v = _as_q_k_v(inputs)
        self.batch, self.heads, self.queries, self.dim = self.q.shape
        self.keys = self.k.shape[2]

        self.is_cramped = mask is not None or not is_hopper(settings.device)
        element_size = self.q.element_size()
        self.one_tile = tuning.one_tile(self.queries, self.keys, self.dim, element_size, self.is_cramped)
        self.plan = tuning.online(self.keys, self.dim, element_size)

    def by_head(self, out: Tensor) -> Tensor:
        """The output, or its gradient, as (batch, heads, queries, dim)."""
        return out.unflatten(2, (self.heads, self.dim)).transpose(1, 2) if self.is_packed else out

    def views(self, *tensors: Tensor) -> list[View]:
        """Each tensor with its strides. A row stride that the compiler knows saves it many instructions.

        Every new constant is a new compilation, so only the usual layouts get one, and theirs do not change
        with the length or the batch. Swin's would change with the image, as it counts its windows as heads.
        """
        may_be_windows = self.one_tile and self.mask is not None
        usual = [] if may_be_windows else [self.dim, self.heads * self.dim, 3 * self.heads * self.dim]
        views = []
        for x in tensors:
            image, head, row, column = x.stride()
            views.append(View(x, (image, head, tl.constexpr(row) if row in usual else row, column)))
        return views

    def mask_view(self) -> View | None:
        """The mask, with a stride of 0 wherever it is shared. One that has a single row has no row stride."""
        if self.mask is None:
            return None
        whole = self.mask.expand(self.batch, self.heads, self.queries, padded_length(self.keys))
        image, head, row, column = whole.stride()
        return View(whole, (image, head, column) if self.mask.shape[-2] == 1 else (image, head, row, column))

    def transposed_mask_view(self, transposed_mask: Tensor) -> View:
        whole = transposed_mask.expand(self.batch, self.heads, self.keys, padded_length(self.queries))
        return View(whole, whole.stride())

    def whole_heads(self, kernel: Any, tiles: Tiles, arguments: Sequence) -> Launch:
        """One program for each head of each image."""
        return self._launch(kernel, self.batch * self.heads, tiles, arguments)

    def keys_stream_past(self, kernel: Any, tiles: Tiles, arguments: Sequence) -> Launch:
        """One program for each tile of queries."""
        programs = self.batch * self.heads * count_tiles(self.queries, tiles.queries)
        return self._launch(kernel, programs, tiles, arguments, **_loop(self.keys, tiles.keys))

    def queries_stream_past(self, kernel: Any, tiles: Tiles, arguments: Sequence) -> Launch:
        """One program for each tile of keys."""
        programs = self.batch * self.heads * count_tiles(self.keys, tiles.keys)
        return self._launch(kernel, programs, tiles, arguments, **_loop(self.queries, tiles.queries))

    def bias_sums_shape(self, bias: Tensor) -> tuple[int, int, int, int]:
        """The partial sums that the kernels write for a learned bias. Those for one entry are added later."""
        if self.one_tile:
            return self.batch, self.heads, self.queries, self.keys
        tiles = self.plan.bias_gradient
        bias_images, bias_heads, bias_queries, _ = (1,) * (4 - bias.ndim) + bias.shape
        query_groups = count_tiles(bias_queries, tiles.queries)
        programs_per_group = max(1, bias_heads * query_groups * count_tiles(self.keys, tiles.keys))
        image_groups = max(bias_images, min(self.batch, ENOUGH_PROGRAMS // programs_per_group))
        return image_groups, bias_heads, min(self.queries, query_groups * tiles.queries), self.keys

    def sum_for_bias(self, sums_shape: torch.Size, arguments: Sequence) -> Launch:
        """One program for each tile of those partial sums."""
        tiles = self.plan.bias_gradient
        image_groups, head_groups, rows, _ = sums_shape
        query_groups = count_tiles(rows, tiles.queries)
        programs = image_groups * head_groups * query_groups * count_tiles(self.keys, tiles.keys)
        groups = image_groups, head_groups, query_groups
        return self._launch(bias_gradient, programs, tiles, arguments, self.batch, *groups)

    def _launch(
        self, kernel: Any, programs: int, tiles: Tiles, arguments: Sequence, *numbers: int, **constants: Any
    ) -> Launch:
        """Add the sizes and constants that every attention kernel takes."""
        first_strip, second_strip = tuning.strips(self.dim)
        constants |= {
            "DIM": self.dim,
            "FIRST_STRIP": first_strip,
            "SECOND_STRIP": second_strip,
            "QUERY_TILE": tiles.queries,
            "KEY_TILE": tiles.keys,
            "PRECISION": "tf32" if self.settings.allows_tf32 else "ieee",
            "num_warps": tiles.warps,
            "num_stages": tiles.stages,
        }
        if tiles.registers and not self.is_cramped:
            constants["maxnreg"] = tiles.registers
        sizes = self.settings.scale, self.heads, self.queries, self.keys
        return Launch(kernel, programs, arguments, (*sizes, *numbers), constants)


def _as_q_k_v(inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    return split_qkv(inputs[0]) if len(inputs) == 1 else inputs


def _loop(length: int, tile: int) -> dict[str, Any]:
    """What the compiler is told about a loop over `length`."""
    return {"HAS_FULL_TILE": length >= tile, "LAST_TILE": last_tile(length, tile)}
