"""A model's outputs for every example, each computed once however many processes share the work."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from vit.data.examples import Examples
from vit.speed.precision import autocast, finite, precision_for, redoing_overflow
from vit.training import distributed

PIXELS_PER_BATCH = 8 * 224 * 224


def model_input(examples: Examples, inputs: Tensor) -> Tensor:
    return examples.preprocessing.normalize(inputs.float()) if examples.preprocessing else inputs


@torch.no_grad()
def compute_outputs(
    model: nn.Module,
    examples: Examples,
    function: Callable[..., Tensor] | None = None,
    advance: Callable[[int], None] = lambda count: None,
    precision: str = "auto",
) -> Tensor:
    """`function` (the model itself by default) of every example, in order: (examples, outputs), as fp32.

    If one example overflows in fp16 then all are done again, so the rows never differ in precision.
    """
    model.eval()

    def outputs_in(dtype: torch.dtype) -> Tensor:
        with autocast(model, dtype):
            own_rows = _own_outputs(function or model, examples, advance)
        return finite(distributed.add_up(own_rows))

    return redoing_overflow(outputs_in, precision_for(model, precision))


def _own_outputs(
    function: Callable[..., Tensor], examples: Examples, advance: Callable[[int], None]
) -> Tensor:
    """Each process fills its own rows and leaves the others zero, so their sum is the whole."""
    device = examples.labels.device
    height, width = examples.preprocessing.size if examples.preprocessing else (1, 1)
    batch_size = min(256, max(1, PIXELS_PER_BATCH // (height * width))) * (1 if device.type == "cpu" else 8)

    # A process that has no row of its own still runs an example, to learn how wide the rows are.
    own = torch.arange(len(examples), device=device)[distributed.rank() :: distributed.world_size()]
    batches = own.split(batch_size) if len(own) else [own.new_zeros(1)]
    outputs = None
    for indices, inputs in zip(batches, examples.batches(batches)):
        rows = function(model_input(examples, inputs), *examples.beside(indices)).float()
        if outputs is None:
            outputs = rows.new_zeros(len(examples), *rows.shape[1:])
        if len(own):
            outputs[indices] = rows
        advance(len(indices) * distributed.world_size())
    assert outputs is not None
    return outputs
