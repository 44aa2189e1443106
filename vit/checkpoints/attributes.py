"""What a model keeps beside its weights and layers, written out so that two models can be compared."""

import zlib
from collections.abc import Iterator, Mapping
from functools import partial
from numbers import Number
from types import FunctionType, MethodType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")

# These are stored apart from the weights, or do not change what a model computes.
IGNORED = {
    *vars(nn.Module()),  # PyTorch's own bookkeeping, and the mode
    *("labels", "preprocessing", "pretrained", "learned_from", "task", "backend"),
    *("_compiled_call_impl", "_flat_weights", "_flat_weight_refs"),  # PyTorch's compile, and its RNNs
    *("pretrained_cfg", "default_cfg", "grad_checkpointing"),  # timm's
}
DEEPEST = 5  # An object may hold itself, so the search through it must end somewhere.


def attributes(layer: nn.Module) -> dict[str, Any]:
    """Its plain attributes, and the buffers that no checkpoint holds."""
    own = vars(layer)
    found = {name: value for name, value in own.items() if name not in IGNORED}
    for name in layer._non_persistent_buffers_set:
        found[name] = layer._buffers.get(name)
    return found


def hooks(layer: nn.Module) -> list[Any]:
    return [hook for kind in HOOKS for hook in vars(layer)[kind].values()]


def contents(value: Any, depth: int = DEEPEST) -> Iterator[Any]:
    """The value itself, or everything in it if it is a list, a tuple, a set or a dict."""
    if isinstance(value, list | tuple | set | dict) and depth:
        for item in value.values() if isinstance(value, dict) else value:
            yield from contents(item, depth - 1)
    else:
        yield value


def written_out(value: Any, paths: Mapping[int, str], depth: int = DEEPEST) -> str:
    """Text that is the same for equal values in two models. `paths` names the model's layers by their id."""
    if value is None or isinstance(value, int | float | str | Number | torch.dtype):
        return repr(value) if isinstance(value, str) else str(value)
    if id(value) in paths:
        return paths[id(value)] or "the model"
    if isinstance(value, Tensor):
        raw = value.detach().cpu().flatten().contiguous().view(torch.uint8).numpy()
        return f"a tensor with the checksum {zlib.crc32(raw.tobytes()):x}"
    if isinstance(value, np.ndarray):
        return f"an array with the checksum {zlib.crc32(value.tobytes()):x}"

    name = getattr(value, "__qualname__", type(value).__name__)
    parts = [written_out(part, paths, depth - 1) for part in _parts(value)] if depth else []
    if isinstance(value, set | frozenset):
        parts.sort()
    if isinstance(value, list | tuple):
        return f"[{', '.join(parts)}]"
    return f"{name}({', '.join(parts)})" if parts else name


def _parts(value: Any) -> list[Any]:
    match value:
        case list() | tuple() | set() | frozenset():
            return list(value)
        case Mapping():
            return list(value.items())
        case range() | slice():
            return [value.start, value.stop, value.step]
        case partial():
            return [value.func, value.args, value.keywords]
        case MethodType():
            return [value.__func__, value.__self__]
        case FunctionType():
            # Two lambdas have one name, and differ in their code or in the values that they enclose.
            code = value.__code__
            enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
            return [zlib.crc32(code.co_code), code.co_names, code.co_consts, value.__defaults__, enclosed]
        case type():
            return []
    return list(getattr(value, "__dict__", {}).items())
