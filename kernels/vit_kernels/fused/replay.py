"""Work a call's launches out once, and repeat them.

Choosing tiles, making views and letting Triton look over every argument take far longer than a small
batch's kernel. But all of that depends only on the tensors' shapes, strides and dtypes, and a model
meets the same ones in every block and every step. So a plan is made once, on stand-ins that hold no
data, and a later call only fills in its own tensors.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from triton.runtime import driver

from vit_kernels.interpreter import run_kernel


class View(NamedTuple):
    """A tensor for a kernel that takes it together with its offset and strides."""

    tensor: Tensor
    strides: Sequence[Any]


class Launch(NamedTuple):
    """`kernel[(programs,)](*tensors, *numbers, **constants)`, not yet run."""

    kernel: Any
    programs: int
    tensors: Sequence[View | Tensor | None]
    numbers: Sequence[float]
    constants: dict[str, Any]


Planner = Callable[..., list[Launch]]


def run(planner: Planner, settings: Any, *tensors: Tensor | None) -> None:
    """Run the launches that `planner(settings, *tensors)` would return."""
    # Triton compiles another kernel for a tensor that does not start on a multiple of 16 bytes.
    forms = [None if x is None else (x.shape, x.stride(), x.dtype, x.data_ptr() % 16) for x in tensors]
    for step in _plan(planner, settings, *forms):
        step.run(tensors, settings.device)


def forget() -> None:
    """Drop the plans, after changing something that they were made from, such as the table of tiles."""
    _plan.cache_clear()


@functools.lru_cache(maxsize=512)
def _plan(planner: Planner, settings: Any, *forms: tuple | None) -> list["_Step"]:
    stand_ins = [None if form is None else _stand_in(*form[:3]) for form in forms]
    return [_Step(launch, stand_ins) for launch in planner(settings, *stand_ins)]


def _stand_in(shape: torch.Size, strides: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    return torch.empty_strided(shape, strides, dtype=dtype, device="meta")


class _Step:
    """One launch, with a blank in place of each tensor."""

    def __init__(self, launch: Launch, stand_ins: list[Tensor | None]) -> None:
        self.launch = launch
        self.blanks = [_blank(argument, stand_ins) for argument in launch.tensors]
        self.compiled: Any = None  # stays None in the interpreter

        # A compiled kernel takes its constants by position.
        constant_names = launch.kernel.arg_names[len(launch.tensors) + len(launch.numbers) :]
        self.rest = (*launch.numbers, *(launch.constants[name] for name in constant_names))

    def run(self, tensors: Sequence[Tensor | None], device: torch.device) -> None:
        arguments = [
            None if place is None else tensors[place] if layout is None else (tensors[place], *layout)
            for place, layout in self.blanks
        ]
        if self.compiled is None:
            kernel, programs, _, numbers, constants = self.launch
            self.compiled = run_kernel(kernel, programs, device, *arguments, *numbers, **constants)
        elif torch.cuda.current_device() == device.index:
            self._repeat(arguments, device)
        else:
            with torch.cuda.device(device):  # A kernel is launched on the current GPU, not the tensors'.
                self._repeat(arguments, device)

    def _repeat(self, arguments: list[Any], device: torch.device) -> None:
        """The call that `kernel[grid](...)` ends in. The three Nones stand for a profiler's hooks."""
        compiled = self.compiled
        stream = driver.active.get_current_stream(device.index)
        handles = stream, compiled.function, compiled.packed_metadata
        compiled.run(self.launch.programs, 1, 1, *handles, None, None, None, *arguments, *self.rest)


def _blank(argument: View | Tensor | None, stand_ins: list[Tensor | None]) -> tuple[int | None, tuple | None]:
    """Which of the call's tensors an argument lies in and, for a view, its offset and strides there."""
    if argument is None:
        return None, None
    storages = [None if x is None else x.untyped_storage() for x in stand_ins]
    if isinstance(argument, View):
        layout = argument.tensor.storage_offset(), *argument.strides
        return storages.index(argument.tensor.untyped_storage()), layout
    return storages.index(argument.untyped_storage()), None
