"""Gradient accumulation: a batch is cut into pieces, and on a GPU into as few as fit in its free memory."""

import math
from dataclasses import replace
from itertools import pairwise

import torch
from torch import Tensor

from vit.devices import choose_precision, free_memory
from vit.model import Classifier
from vit.speed.precision import autocast
from vit.training import distributed
from vit.training.plan import Plan
from vit.training.request import Request

# Of the free memory. The backward pass, CUDA graphs and the allocator's gaps get the rest.
USABLE_SHARE = 0.5
# The gradient, AdamW's two averages, and the copy in half precision or of the best epoch.
COPIES_OF_WEIGHTS = 4


def own_pieces(batch_size: int, accumulate: int, together: int) -> list[slice]:
    """This process's pieces of a batch. The cuts fall between runs of `together` neighbouring examples."""
    runs = batch_size // together
    processes = distributed.world_size()
    if runs < processes:
        raise ValueError(f"a batch of {batch_size} is too small for {processes} processes")
    each = min(accumulate, runs // processes)
    count = each * processes
    cuts = [together * (runs * index // count) for index in range(count)]
    cuts.append(batch_size)  # An odd one out joins the last piece: BatchNorm cannot take one alone.

    pieces = [slice(start, end) for start, end in pairwise(cuts)]
    first = distributed.rank() * each
    return pieces[first : first + each]


def with_fitting_pieces(plan: Plan, request: Request, model: Classifier) -> Plan:
    """The plan with the `accumulate` at which the model trains in its GPU's free memory, unless one is asked for."""
    device = next(model.parameters()).device
    if device.type != "cuda" or plan.freeze or "accumulate" in request.settings:
        return plan
    recipe = plan.recipe
    weights = sum(parameter.nbytes for parameter in model.parameters())
    room = USABLE_SHARE * free_memory(device) - COPIES_OF_WEIGHTS * weights
    per_image = bytes_per_image(model, choose_precision(recipe.precision, device))
    images_per_piece = max(2, room // per_image)  # BatchNorm cannot take one alone.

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
