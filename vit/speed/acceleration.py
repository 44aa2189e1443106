"""`vit.accelerate`: the same model, by quicker routes."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from vit.diagnosis import compiler_problem, triton_targets
from vit.speed.class_token import skip_last_patches
from vit.speed.layers import FusedDepthwiseMLP, quicker_class
from vit.speed.twins import Twins, is_watched

WORTH_COMPILING = 1_000_000  # images: a minute of compiling saves a small part of each batch's time
MOST_GRAPHS = 64  # PyTorch's own limit is 8, and all of our models count against it together


def accelerate(model: nn.Module, graphs: bool = True, compile: bool | None = None) -> "Accelerated":
    """A module that computes `model(...)` faster, for inference or training, with the model's own weights.

    On any device it takes quicker routes through the layers that it knows. On a GPU it is also compiled,
    which fuses each residual sum with the LayerNorm after it, and replayed as a CUDA graph, which takes
    Python out of a call. Then the first calls with each shape are slow. `compile` overrides that choice.
    To accumulate gradients over several calls, or under DistributedDataParallel, pass `graphs=False`.
    """
    return Accelerated(unwrapped(model), graphs, compile)


def unwrapped(model: Any) -> Any:
    """The model inside what `accelerate` or torch.compile returned. Any other model is itself."""
    return model.original if isinstance(model, Accelerated) else getattr(model, "_orig_mod", model)


class Accelerated(nn.Module):
    """It has the model's parameters and layers under the same names, and follows every change to them."""

    def __init__(self, model: nn.Module, graphs: bool, compile: bool | None) -> None:
        super().__init__()
        for shared in ("_parameters", "_buffers", "_non_persistent_buffers_set", "_modules", "training"):
            vars(self)[shared] = vars(model)[shared]
        self._options = graphs, compile
        self._route = _Route(model, graphs, compile)

    @property
    def original(self) -> nn.Module:
        return self._route.model

    def forward(self, *inputs: Any, **named: Any) -> Any:
        return self._current_route().call(*inputs, **named)

    def train(self, mode: bool = True) -> Self:
        self.original.train(mode)
        self.training = mode
        return self

    def __getattr__(self, name: str) -> Any:
        """The model's other attributes. Its methods, such as `features`, take the quicker routes too."""
        if name.startswith("_"):
            raise AttributeError(name)
        if callable(getattr(type(self.original), name, None)):
            return getattr(self._current_route().twin, name)
        return getattr(self.original, name)

    def __reduce__(self) -> tuple:
        """A copy makes its own twins."""
        return Accelerated, (self.original, *self._options)

    def _current_route(self) -> "_Route":
        if self._route.is_outdated():
            self._route = _Route(self.original, *self._options)
        self._route.twins.follow()
        return self._route


class _Route:
    """The twin of a model as it is now, and the function that calls it."""

    def __init__(self, model: nn.Module, graphs: bool, compile: bool | None) -> None:
        self.model = model
        self.parts = list(model.modules())
        self.outline = self._outline()
        self.twins = Twins()
        self.twin = _twin_of(model, None, self.twins)
        self.call = _compiled(self.twin, graphs, compile)

    def is_outdated(self) -> bool:
        return self._outline() != self.outline

    def _outline(self) -> list[tuple]:
        """What the choice of routes depends on. It changes when a layer is replaced or gets a hook."""
        return [
            (type(part), is_watched(part), vars(part).get("backend"), *part._modules.values())
            for part in self.parts
        ]


def _twin_of(module: nn.Module, parent: nn.Module | None, twins: Twins) -> nn.Module:
    """The module with quicker parts, or the module itself if it has none."""
    kind = quicker_class(module, parent)
    children = {}
    if _is_ours(module):
        for name, child in module._modules.items():
            if child is not None:
                children[name] = _twin_of(child, module, twins)
    if kind is type(module) and not children:
        return module

    twin = twins.make(module, kind, **children)
    if isinstance(twin, FusedDepthwiseMLP):  # It follows the backend of its block's attention.
        attention: Any = getattr(parent, "attn", None)
        twin.backend = getattr(attention, "backend", twin.backend)
    skip_last_patches(twin, twins)
    return twin


def _is_ours(module: nn.Module) -> bool:
    """Whether its `forward` is known to keep no state, which a twin would keep to itself."""
    is_container = type(module) in (nn.Sequential, nn.ModuleList, nn.ModuleDict)
    return is_container or type(module).__module__.startswith("vit.")


def _compiled(module: nn.Module, graphs: bool, compile: bool | None) -> Callable[..., Any]:
    device = next(module.parameters(), torch.empty(0)).device
    on_gpu = device.type == "cuda"
    if compile is False or (compile is None and not on_gpu):
        return module
    if on_gpu and (not triton_targets(device) or compiler_problem(device)):
        return module
    replays = graphs and on_gpu
    compiled = torch.compile(module, mode="reduce-overhead" if replays else None, dynamic=False)

    @torch._dynamo.config.patch(recompile_limit=MOST_GRAPHS)
    def call(*inputs: Any, **named: Any) -> Any:
        results = compiled(*inputs, **named)
        # Every replay of a graph writes its results to the same memory, and the caller may want to keep them.
        return tree_map_only(Tensor, Tensor.clone, results) if replays else results

    return call
