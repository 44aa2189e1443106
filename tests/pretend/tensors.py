"""Every PyTorch call, passed through the card's rules and then computed on the CPU."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from tests.pretend import rules
from tests.pretend.card import Card
from tests.pretend.memory import on_card, place

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
WHEREABOUTS = {"device": CUDA, "is_cuda": True, "is_cpu": False}
UNCHECKED = {"__set__", "device", "backward", "grad"}


class PretendTensors(TorchFunctionMode):
    innermost: "PretendTensors | None" = None  # A test may bring its own card while the whole suite has one.

    def __init__(self, card: Card) -> None:
        super().__init__()
        self.card = card
        self.in_backward = False

    def __torch_function__(self, function: Callable, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        tensors = rules.tensors_in((args, kwargs))
        if self is not self.innermost or name in UNCHECKED or not all(map(_is_ordinary, tensors)):
            return function(*args, **kwargs)
        if self.in_backward:  # Autograd makes its gradients out of our sight.
            for x in tensors:
                place(x, self.card)

        if name == "__get__":
            return self.read_attribute(function, args[0])
        if name == "_parse_to":  # how nn.Module.to reads its arguments
            return _parse_to(*args, **kwargs)
        if name in ("to", "cpu", "cuda", "type_as"):
            return self.move(name, *args, **kwargs)
        if name == "pin_memory" and not on_card(args[0]):
            return args[0].clone()
        return self.compute(name, function, args, kwargs, tensors)

    def read_attribute(self, getter: Any, x: Tensor) -> Any:
        attribute = getattr(getter.__self__, "__name__", "")
        if on_card(x) and attribute in WHEREABOUTS:
            return WHEREABOUTS[attribute]
        value = getter(x)
        return place(value, self.card) if on_card(x) and isinstance(value, Tensor) else value  # such as .grad

    def move(self, name: str, x: Tensor, *args: Any, copy: bool = False, **kwargs: Any) -> Tensor:
        layout = kwargs.pop("memory_format", torch.preserve_format)
        if name in ("cpu", "cuda"):
            device, dtype, non_blocking = torch.device(name), None, kwargs.get("non_blocking")
        else:
            device, dtype, non_blocking, _ = _parse_to(*args, **kwargs)
        if device is not None and device.type == "meta":
            return x.to(device, dtype)

        to_card = on_card(x) if device is None else device.type == "cuda"
        crosses = to_card != on_card(x)
        if crosses and not non_blocking:
            self.card.sync()
        moved = x.to(dtype or x.dtype, copy=copy or crosses, memory_format=layout)
        return place(moved, self.card if to_card else None)

    def compute(self, name: str, function: Callable, args: tuple, kwargs: dict, tensors: list[Tensor]) -> Any:
        involves_card = lands_on_card = any(map(on_card, tensors))
        if name in rules.INDEXING or name in rules.MAY_MIX:
            lands_on_card = on_card(args[0])
        if kwargs.get("device") is not None:
            involves_card = lands_on_card = torch.device(kwargs["device"]).type == "cuda"
            kwargs["device"] = CPU if lands_on_card else kwargs["device"]
        kwargs.pop("pin_memory", None)

        if involves_card:
            rules.check(name, args, kwargs)
            if rules.waits(name, args, kwargs):
                self.card.sync()
        result = function(*args, **kwargs)
        for x in filter(_is_ordinary, rules.tensors_in(result)):
            place(x, self.card if lands_on_card else None)
        return result

    def watching_backward(self, run_backward: Callable) -> Callable:
        """Autograd's engine, with the rules kept in the backward passes that are written in Python."""

        def run(outputs: tuple, *args: Any, **kwargs: Any) -> Any:
            if not any(map(on_card, rules.tensors_in(outputs))):
                return run_backward(outputs, *args, **kwargs)
            before, self.in_backward = self.in_backward, True
            try:
                with self:  # PyTorch turned this mode off when it handed us the call to `backward`.
                    gradients = run_backward(outputs, *args, **kwargs)
            finally:
                self.in_backward = before
            for gradient in rules.tensors_in(gradients):
                place(gradient, self.card)
            return gradients

        return run


def _is_ordinary(x: Tensor) -> bool:
    """Subclasses, and the tensors inside vmap, have no storage to keep a note on."""
    return type(x) in (Tensor, nn.Parameter) and not torch._C._functorch.is_functorch_wrapped_tensor(x)


def _parse_to(*args: Any, **kwargs: Any) -> tuple:
    """The device, dtype, non_blocking and layout that the arguments of `to` ask for."""
    device, *rest = torch._C._nn._parse_to(*args, **kwargs)
    like_a_tensor_on_card = any(map(on_card, rules.tensors_in((args, kwargs))))
    return CUDA if like_a_tensor_on_card else device, *rest
