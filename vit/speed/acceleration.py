"""`vit.accelerate`: the same model, by quicker routes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from vit.speed.precision import autocast, can_compute_in, inference_dtype
from vit.speed.route import Route

WORTH_COMPILING = 1_000_000  # images: a minute of compiling saves a small part of each batch's time


def accelerate(
    model: nn.Module, graphs: bool = True, compile: bool | None = None, *, precision: str | None = None
) -> "Accelerated":
    """A module that computes `model(...)` faster, for inference or training, with the model's own weights.

    On any device it takes quicker routes through the layers that it knows. On a GPU it is also compiled,
    which fuses each residual sum with the LayerNorm after it, and replayed as a CUDA graph, which takes
    most of Python out of a call. Then the first calls with each shape are slow. `compile` overrides that choice.
    To accumulate gradients over several calls, or under DistributedDataParallel, pass `graphs=False`.

    With a `precision`, which is "fp32", "bf16", "fp16" or "int8", it serves inference only. On a CPU the
    large layers may then compute from packed or quantised copies of their weights.
    """
    if precision == "int8" and compile:
        raise ValueError("int8 cannot be compiled: leave `compile` out")
    return Accelerated(unwrapped(model), graphs, compile, precision)


def unwrapped(model: Any) -> Any:
    """The model inside what `accelerate` or torch.compile returned. Any other model is itself."""
    return model.original if isinstance(model, Accelerated) else getattr(model, "_orig_mod", model)


def precision_asked_for(model: Any, precision: str) -> str:
    """A job's precision. "auto" gives way to the one with which the model was accelerated."""
    if precision == "auto" and isinstance(model, Accelerated):
        return model._options[-1] or "auto"
    return precision


class Accelerated(nn.Module):
    """It has the model's parameters, layers and attributes under the same names, and follows changes to them."""

    def __init__(self, model: nn.Module, graphs: bool, compile: bool | None, precision: str | None) -> None:
        super().__init__()
        for shared in ("_parameters", "_buffers", "_non_persistent_buffers_set", "_modules"):
            vars(self)[shared] = vars(model)[shared]
        del self.training  # So it is looked up in the model.
        self._options = graphs, compile, precision
        self._route = self._new_route(model)

    @property
    def original(self) -> nn.Module:
        return self._route.model

    def forward(self, *inputs: Any, **named: Any) -> Any:
        with self._current_route() as route:
            return _in_precision(route, route.call, *inputs, **named)

    def train(self, mode: bool = True) -> Self:
        self.original.train(mode)
        return self

    def __getattr__(self, name: str) -> Any:
        """The model's other attributes. Its methods, such as `features`, take the quicker routes too."""
        if name.startswith("_"):
            raise AttributeError(name)
        if callable(getattr(type(self.original), name, None)):
            return partial(self._call_method, name)
        return getattr(self.original, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:
            setattr(self.original, name, value)

    def __reduce__(self) -> tuple:
        """A copy makes its own twins."""
        return Accelerated, (self.original, *self._options)

    def _call_method(self, name: str, /, *inputs: Any, **named: Any) -> Any:
        with self._current_route() as route:
            return _in_precision(route, getattr(route.twin, name), *inputs, **named)

    def _new_route(self, model: nn.Module) -> Route:
        graphs, compile, precision = self._options
        if precision is None:
            return Route(model, graphs, compile, dtype=None)
        dtype = inference_dtype(model, precision)
        if not can_compute_in(model, dtype):
            raise ValueError(f"{precision} is computed from weights in fp32: call model.float() first")
        return Route(model, graphs, compile, dtype)

    @contextmanager
    def _current_route(self) -> Iterator[Route]:
        if self._route.is_outdated():
            self._route = self._new_route(self.original)
        route = self._route
        route.twins.follow()
        try:
            yield route
        finally:
            route.twins.report_back()


def _in_precision(route: Route, call: Callable[..., Any], /, *inputs: Any, **named: Any) -> Any:
    """The results have the dtype of the model's weights, whichever one the products had."""
    if route.dtype is None:
        return call(*inputs, **named)
    if route.model.training:
        raise ValueError("with a precision, vit.accelerate serves inference only: call .eval() first")
    with torch.no_grad(), autocast(route.model, route.dtype):
        results = call(*inputs, **named)
    own = next(route.model.parameters()).dtype
    return tree_map_only(Tensor, lambda x: x.to(own) if x.is_floating_point() else x, results)
