"""What a card refuses, and what makes Python wait for it. The messages are PyTorch's own."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from tests.pretend.memory import on_card

# These take their first tensor's place, wherever the others are.
MAY_MIX = {"copy_", "view_as", "expand_as", "reshape_as", "is_same_size", "_has_compatible_shallow_copy_type"}
INDEXING = {"__getitem__", "__setitem__"}
PRODUCTS = {"matmul", "__matmul__", "mm", "bmm"}

# Python needs a value from the card, or the size of the result depends on one.
READS = {"item", "tolist", "numpy", "equal", "allclose", "__bool__", "__int__", "__float__", "__index__"}
READS |= {
    "__repr__",
    "__format__",
    "__contains__",
    "nonzero",
    "argwhere",
    "masked_select",
    "bincount",
    "unique",
}
# Python's numbers are sent to the card by a blocking copy.
WRITES = {"tensor", "as_tensor", "new_tensor"}


def tensors_in(arguments: Any) -> list[Tensor]:
    return [x for x in tree_leaves(arguments) if isinstance(x, Tensor)]


def check(name: str, args: tuple, kwargs: dict[str, Any]) -> None:
    """Raise what a real card would, for a call that involves one."""
    tensors = tensors_in((args, kwargs))
    if name in INDEXING:
        _check_indexing(*args)
    elif name not in MAY_MIX and any(map(on_card, tensors)) and any(map(_is_cpu_array, tensors)):
        raise RuntimeError(
            f"Expected all tensors to be on the same device, but found cuda:0 and cpu ({name})"
        )
    if name in ("numpy", "__array__") and not kwargs.get("force"):
        raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
    if name == "pin_memory":
        raise RuntimeError("cannot pin a CUDA tensor: only dense CPU tensors can be pinned")
    if kwargs.get("generator") is not None:
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
    if name in PRODUCTS and not tensors[0].is_floating_point():
        raise RuntimeError(f'"addmm_cuda" not implemented for {tensors[0].dtype}')


def waits(name: str, args: tuple, kwargs: dict[str, Any]) -> bool:
    """Whether a call that involves the card makes Python wait for it."""
    if name in INDEXING:
        parts = args[1] if isinstance(args[1], tuple) else (args[1],)
        return any(map(_index_waits, parts))
    if name == "copy_":
        non_blocking = args[2] if len(args) > 2 else kwargs.get("non_blocking")
        return on_card(args[0]) != on_card(args[1]) and not non_blocking
    return name in READS or name in WRITES


def _is_cpu_array(x: Tensor) -> bool:
    """A CPU tensor with no dimensions counts as a number, and goes with anything."""
    return x.ndim > 0 and not on_card(x)


def _check_indexing(x: Tensor, index: Any, value: Any = None) -> None:
    indices = [each for each in tensors_in(index) if each.ndim]
    if not on_card(x) and any(map(on_card, indices)):
        raise RuntimeError(
            "indices should be either on cpu or on the same device as the indexed tensor (cpu)"
        )
    if indices and isinstance(value, Tensor) and value.ndim and on_card(value) != on_card(x):
        raise RuntimeError("Expected all tensors to be on the same device (index_put)")


def _index_waits(index: Any) -> bool:
    """A list or CPU indices are copied first, a mask is counted, and a lone number is read."""
    if not isinstance(index, Tensor):
        return isinstance(index, list) or hasattr(index, "shape")  # the second is NumPy's
    if index.ndim == 0:
        return on_card(index)
    return index.dtype == torch.bool or not on_card(index)
