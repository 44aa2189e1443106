"""How a model shows `vit.trace` the steps that are no layer's input or output."""

from collections.abc import Callable

from torch import Tensor, nn

Listener = Callable[[str, Tensor], None]

# The modules that are being traced at this moment. It is empty at all other times.
LISTENERS: dict[nn.Module, Listener] = {}


def record(module: nn.Module, **steps: Tensor) -> None:
    """Hand each step to whoever listens to `module`. In a plain call nobody does, and nothing happens."""
    if LISTENERS and module in LISTENERS:
        for name, step in steps.items():
            LISTENERS[module](name, step)
