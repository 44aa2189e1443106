"""The shape of every step, with the parameters and the arithmetic that produce it."""

import math
import re
from collections.abc import Callable
from itertools import groupby
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from vit.explain.steps import listening
from vit.variants import skeleton
from vit.variants.factory import runs_users_code

# For each kind of product: how many multiply-adds go into one element of its result.
PRODUCT_LENGTHS: dict[Callable[..., Tensor], Callable[..., int]] = {
    F.linear: lambda x, weight, *_: weight.shape[1],
    F.conv2d: lambda x, weight, *_: weight.shape[1:].numel(),
    Tensor.matmul: lambda a, b: a.shape[-1],
}


class Step(NamedTuple):
    name: str
    shape: tuple[int, ...]  # for one image
    parameters: int
    flops: int  # in matrix products and convolutions; a multiply-add is two


def walk(config: Any, size: tuple[int, int] | None = None) -> list[Step]:
    """One image's way through the model. Our own run on the meta device, so any size takes no memory.

    The image's `size` is by default the config's.
    """
    device = "cpu" if runs_users_code(config) else "meta"
    model = skeleton(config).to(device).eval()
    name, shape = model.input_shape(size)
    image = torch.zeros(1, *shape, device=device)
    meter = _Meter()
    with torch.no_grad(), listening(model, meter.close_step), meter:
        meter.close_step(name, image)
        model(image, *model.blank_inputs(image))
    return meter.steps


def fold_blocks(steps: list[Step]) -> list[Step]:
    """Each stack's first block step by step, and the blocks that follow it as one row."""
    shown: list[Step] = []
    for stack, members in groupby(steps, _stack_if_later_block):
        run = list(members)
        shown += run if stack is None else [_as_one_row(stack, run)]
    return shown


def _stack_if_later_block(step: Step) -> str | None:
    """For "blocks.3.norm1" that is "blocks". A step of block 0, or of no block, has None."""
    match = re.match(r"(.*blocks)\.[1-9]\d*\.", step.name)
    return match[1] if match else None


def _as_one_row(stack: str, steps: list[Step]) -> Step:
    numbers = [step.name.removeprefix(f"{stack}.").split(".")[0] for step in steps]
    first, last = numbers[0], numbers[-1]
    return Step(
        name=f"{stack}.{first}" if first == last else f"{stack}.{first} to {last}",
        shape=steps[-1].shape,
        parameters=sum(step.parameters for step in steps),
        flops=sum(step.flops for step in steps),
    )


def _einsum_products(equation: str, *operands: Tensor) -> int:
    """Of two operands: one multiply-add for each combination of all the indices."""
    inputs = equation.replace(" ", "").split("->")[0].split(",")
    sizes = {index: size for indices, x in zip(inputs, operands) for index, size in zip(indices, x.shape)}
    return math.prod(sizes.values())


class _Meter(TorchFunctionMode):
    """Watches every PyTorch call, and charges it to the next step that the model records."""

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[Step] = []
        self.seen: set[int] = set()
        self.parameters = self.flops = 0

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        result = func(*args, **(kwargs or {}))
        for argument in (*args, *(kwargs or {}).values()):
            if isinstance(argument, nn.Parameter) and id(argument) not in self.seen:
                self.seen.add(id(argument))
                self.parameters += argument.numel()
        if func in PRODUCT_LENGTHS:
            self.flops += 2 * result.numel() * PRODUCT_LENGTHS[func](*args)
        elif func is F.conv_transpose2d:  # Each element of its input is multiplied by a whole kernel.
            self.flops += 2 * args[0].numel() * args[1].shape[1:].numel()
        elif func is torch.einsum:
            self.flops += 2 * _einsum_products(*args)
        return result

    def close_step(self, name: str, tensor: Tensor) -> None:
        self.steps.append(Step(name, tuple(tensor.shape[1:]), self.parameters, self.flops))
        self.parameters = self.flops = 0
