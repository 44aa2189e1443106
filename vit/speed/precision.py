"""Running a model in half precision, and again in fp32 if that overflows.

fp16 ends at 65,504, and some trained models pass that. bf16 has fp32's range and fewer digits.
"""

import copy
import warnings
from collections.abc import Callable

import torch
from torch import Tensor, nn

from vit.devices import choose_precision, inference_precision, warn_if_emulated


class NotFiniteError(ValueError):
    """A model gave inf or NaN."""


def precision_for(model: nn.Module, name: str) -> torch.dtype:
    """`choose_precision` where the model is. By default, weights that are not fp32 keep their own dtype."""
    weight = next(model.parameters())
    if name == "auto" and weight.dtype != torch.float32:
        warn_if_emulated(weight.dtype, weight.device)
        return weight.dtype
    return choose_precision(name, weight.device)


def inference_dtype(model: nn.Module, name: str) -> torch.dtype:
    """As `precision_for`, for a job that needs only the model's outputs, and so may run in int8."""
    if name == "auto":
        return precision_for(model, name)
    return inference_precision(name, next(model.parameters()).device)


def can_compute_in(model: nn.Module, dtype: torch.dtype) -> bool:
    return next(model.parameters()).dtype in (dtype, torch.float32)


def with_weights_for[Model: nn.Module](model: Model, dtype: torch.dtype) -> Model:
    """The model itself if it can compute in `dtype`, and otherwise a copy in fp32, which can."""
    return model if can_compute_in(model, dtype) else copy.deepcopy(model).float()


def autocast(model: nn.Module, dtype: torch.dtype) -> torch.autocast:
    """Inside, a model with fp32 weights computes its products in `dtype`, and keeps its running sums in fp32."""
    weight = next(model.parameters())
    is_needed = weight.dtype == torch.float32 and dtype in (torch.bfloat16, torch.float16)
    return torch.autocast(weight.device.type, dtype if is_needed else None, enabled=is_needed)


def finite(output: Tensor) -> Tensor:
    """A model's output, provided that it holds only numbers. Python waits for the GPU to find out."""
    if not output.isfinite().all():
        raise NotFiniteError("the model's output is not finite: its weights are damaged")
    return output


def redoing_overflow[Result](compute: Callable[[torch.dtype], Result], dtype: torch.dtype) -> Result:
    """`compute(dtype)`, which passes what it gets from the model through `finite`."""
    try:
        return compute(dtype)
    except NotFiniteError:
        if dtype != torch.float16:
            raise
    result = compute(torch.float32)
    warnings.warn(
        "the model overflowed in fp16, so that work was done again in fp32. --precision fp32 does it only once",
        stacklevel=1,
    )
    return result
