"""Triton launches, sent to the interpreter."""

import functools
import sys
from typing import Any

import torch

from tests.pretend.card import Card
from tests.pretend.memory import on_card
from tests.pretend.rules import tensors_in
from tests.pretend.runtime import Replacements, always
from tests.pretend.tensors import CPU
from vit_kernels import backends

NO_COMPILER = (
    "Triton needs a C compiler and Python's headers, and failed to start (Failed to find C compiler)"
)


def triton_driver(card: Card) -> Replacements:
    return [
        (backends, "_driver_obstacle", always(None if card.has_compiler else NO_COMPILER)),
        (backends, "known_obstacle", backends.device_obstacle),  # The next card has the same name, cuda:0.
        (backends, "ALWAYS_INTERPRETS", not card.interpret),  # under which "auto" leaves the kernels alone
    ]


def divert_launches(card: Card) -> Replacements:
    """Replace `run_kernel` in every module that has imported it."""
    if not backends.HAS_TRITON:
        return []
    from vit_kernels import interpreter
    from vit_kernels.fused import depthwise_autograd, replay  # noqa: F401 (they must import the real one)

    def run(kernel: Any, programs: int, device: torch.device, *arguments: Any, **constants: Any) -> None:
        with torch._C.DisableTorchFunction():
            if device.type == "cuda":
                note_launch(card, kernel, arguments)
            real(kernel, programs, CPU, *arguments, **constants)

    real = interpreter.run_kernel
    modules = [module for name, module in sys.modules.items() if name.startswith("vit_kernels.")]
    diverted = [(module, "run_kernel", run) for module in modules if vars(module).get("run_kernel") is real]
    # Plans are kept for each device, and those made for a real card would launch on it.
    return [*diverted, (replay, "_plan", functools.cache(replay._plan.__wrapped__))]


def note_launch(card: Card, kernel: Any, arguments: tuple) -> None:
    if not all(map(on_card, tensors_in(arguments))):
        raise ValueError("Pointer argument cannot be accessed from Triton (cpu tensor?)")
    module = kernel.fn.__module__.rpartition(".")[2]
    card.launches[f"{module}.{kernel.fn.__name__}"] += 1
