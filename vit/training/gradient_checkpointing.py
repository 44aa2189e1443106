"""Gradient checkpointing (Chen et al., 2016): less memory, for a second forward pass.

Training normally keeps every layer's output until the backward pass. Here a block keeps only its input,
and is run again when the backward pass reaches it. So only one block's insides are in memory at a time.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_map_only
from torch.utils.checkpoint import checkpoint

from vit.speed.twins import Twins
from vit.variants.merging import Merges

# A block may change these arguments as it runs: token merging's state, and the lists of some of timm's models.
CHANGING = (Merges, list)


def checkpointed[Model: nn.Module](model: Model) -> Model:
    """A twin of the model, with its weights, whose blocks are run again. The model itself is left as it is."""
    blocks = set(blocks_of(model))
    twins = Twins()

    def twin_of(module: Any) -> Any:
        if module in blocks:
            kind: Any = type(module)
            return twins.make(module, _recomputing(kind))
        if module is None or blocks.isdisjoint(module.modules()):
            return module
        children = {name: twin_of(child) for name, child in module._modules.items()}
        return twins.make(module, type(module), **children)

    return twin_of(model)


def blocks_of(module: nn.Module) -> Iterator[nn.Module]:
    """Every model keeps its blocks in lists, so they can be found without knowing its family."""
    for child in module.children():
        if isinstance(module, nn.ModuleList | nn.Sequential) and _has_layers(child) and not _is_stage(child):
            yield child
        else:
            yield from blocks_of(child)


def _has_layers(module: nn.Module) -> bool:
    return any(any(True for _ in child.parameters()) for child in module.children())


def _is_stage(module: nn.Module) -> bool:
    """Whether it holds several blocks. One by one they need less memory than all together."""
    if isinstance(module, nn.Sequential):
        return all(map(_has_layers, module))
    return isinstance(module, nn.ModuleList | nn.ModuleDict) or hasattr(module, "blocks")


@cache
def _recomputing(kind: Any) -> type[nn.Module]:
    """A subclass, so that the model finds the attributes and the type that it expects of its block."""

    class Recomputing(kind):
        def forward(self, *inputs: Any, **named: Any) -> Any:
            has_changing_argument = any(isinstance(x, CHANGING) for x in (*inputs, *named.values()))
            if has_changing_argument or _batch_norms(self):
                return _checkpoint_with_state(self, super().forward, inputs, named)
            # PyTorch restores the random state for the second run, so dropout drops the same values.
            return checkpoint(super().forward, *inputs, use_reentrant=False, **named)

    Recomputing.__module__ = kind.__module__  # By this, `vit.accelerate` tells our blocks from others'.
    return Recomputing


# torch.compiler.disable does the same, but imports the whole compiler at once, which would delay every command.
@torch._disable_dynamo
def _checkpoint_with_state(block: nn.Module, forward: Callable, inputs: tuple, named: dict[str, Any]) -> Any:
    """The second run must begin where the first one began, and leave no trace."""
    as_they_were = _copies((inputs, named))
    has_run = False

    def run(*_: Any) -> Any:
        nonlocal has_run
        if not has_run:
            has_run = True
            return forward(*inputs, **named)
        earlier_inputs, earlier_named = _copies(as_they_were)
        with _sparing_statistics(block):
            return forward(*earlier_inputs, **earlier_named)

    return checkpoint(run, *inputs, use_reentrant=False)


def _copies(arguments: Any) -> Any:
    """New lists and new `Merges`, which hold the same tensors."""
    return tree_map_only(Merges, copy.copy, arguments)


def _batch_norms(block: nn.Module) -> list[nn.Module]:
    return [layer for layer in block.modules() if getattr(layer, "track_running_stats", False)]


@contextmanager
def _sparing_statistics(block: nn.Module) -> Iterator[None]:
    """BatchNorm would count the batch twice in its running averages, so it is given copies to update."""
    buffers = [
        (layer, name, x) for layer in _batch_norms(block) for name, x in layer.named_buffers(recurse=False)
    ]
    for layer, name, x in buffers:
        setattr(layer, name, x.clone())
    try:
        yield
    finally:
        for layer, name, x in buffers:
            setattr(layer, name, x)
