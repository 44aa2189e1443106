"""How many pieces a batch must be cut into to fit in a GPU's free memory."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from vit.devices import choose_precision, free_memory
from vit.model import Classifier
from vit.speed.precision import autocast
from vit.training import distributed
from vit.training.accumulation import run_length
from vit.training.plan import Plan
from vit.training.request import Request

# Of the free memory. The backward pass, CUDA graphs and the allocator's gaps get the rest.
USABLE_SHARE = 0.5
# The gradient, AdamW's two averages, and the copy in half precision or of the best epoch.
COPIES_OF_WEIGHTS = 4


def with_fitting_pieces(plan: Plan, request: Request, model: Classifier, together: int | None) -> Plan:
    """The plan with the `accumulate` at which the model trains in its GPU's free memory, unless one is asked for.

    `together` is the objective's.
    """
    device = next(model.parameters()).device
    if device.type != "cuda" or plan.freeze or "accumulate" in request.settings:
        return plan
    recipe = plan.recipe
    together = run_length(recipe.batch_size, together)
    if together is None:
        return replace(plan, recipe=replace(recipe, accumulate=1))

    weights = sum(parameter.nbytes for parameter in model.parameters())
    room = USABLE_SHARE * free_memory(device) - COPIES_OF_WEIGHTS * weights
    per_image = bytes_per_image(model, choose_precision(recipe.precision, device))
    runs_per_piece = max(1, room // (together * per_image))
    images_per_piece = max(2, together * runs_per_piece)  # BatchNorm cannot take one alone.

    images = math.ceil(recipe.batch_size / distributed.world_size())
    pieces = torch.tensor(math.ceil(images / images_per_piece), device=device)
    agreed = int(distributed.largest(pieces))  # All processes must cut a batch in the same places.
    return replace(plan, recipe=replace(recipe, accumulate=agreed))


def bytes_per_image(model: Classifier, dtype: torch.dtype) -> int:
    """What one more image adds to the tensors that are kept for the backward pass."""
    return _saved_bytes(model, 2, dtype) - _saved_bytes(model, 1, dtype)


def _saved_bytes(model: Classifier, batch_size: int, dtype: torch.dtype) -> int:
    sizes: dict[int, int] = {}  # by address, because many tensors are views of the same memory

    def note(x: Tensor) -> Tensor:
        storage = x.untyped_storage()
        sizes[storage.data_ptr()] = storage.nbytes()
        return x.detach()

    shape = (batch_size, len(model.preprocessing.mean), *model.preprocessing.size)
    images = next(model.parameters()).new_zeros(shape)
    model.eval()  # so that BatchNorm learns nothing from these blank images
    with (
        torch.enable_grad(),
        autocast(model, dtype),
        torch.autograd.graph.saved_tensors_hooks(note, lambda x: x),
    ):
        model.head_input(images)
    return images.nbytes + sum(sizes.values())
