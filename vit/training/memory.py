"""Whether a model can be trained in the memory that there is, and how many pieces a batch must be cut into."""

import math
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.utils.hooks import RemovableHandle

from vit.devices import choose_precision, computer_memory, free_memory, require_memory
from vit.model import Classifier
from vit.speed.precision import autocast
from vit.training import distributed
from vit.training.accumulation import run_length
from vit.training.gradient_checkpointing import blocks_of
from vit.training.plan import Plan
from vit.training.request import Request
from vit.variants.skeletons import skeleton

# Of the free memory. The backward pass, CUDA graphs and the allocator's gaps get the rest.
USABLE_SHARE = 0.5
# The gradient, AdamW's two averages, and the copy in half precision.
COPIES_OF_WEIGHTS = 4


def check_model_fits(config: Any, size: tuple[int, int], freeze: bool) -> None:
    """Refuse a model that cannot be trained on even one image of this size.

    Our own models are measured empty. A user's variant or one of timm's has to be built and run,
    and is stopped at the first layer that passes the limit.
    """
    copies = 1 if freeze else 3  # Training adds the gradient, and at least one average of it.
    with torch.random.fork_rng(devices=[]), _limiting_parameters(4 * copies):
        model = skeleton(config)
    parameters = sum(parameter.numel() for parameter in model.parameters())
    weights = 4 * copies * parameters
    require_memory(weights, f"a model of {parameters:,} parameters", "choose smaller sizes")

    if _surely_fits(model, size, images=1):
        return
    what = f"one image of {size[0]}×{size[1]} in this model"
    require_memory(4 * config.channels * math.prod(size), what, "choose a smaller image_size")
    per_image = _least_bytes_per_image(model, size)
    require_memory(weights + per_image, what, "choose a smaller image_size")


def _limiting_parameters(bytes_each: int) -> RemovableHandle:
    """A layer registers a parameter before it fills it, and until then the system has given it no memory."""
    counts: dict[tuple[int, str], int] = {}  # by place, since a parameter may be replaced

    def count(layer: nn.Module, name: str, parameter: nn.Parameter) -> None:
        if not parameter.is_meta:
            counts[id(layer), name] = parameter.numel()
            total = sum(counts.values())
            require_memory(
                bytes_each * total, f"a model of {total:,} parameters or more", "choose smaller sizes"
            )

    return register_module_parameter_registration_hook(count)


def _check_batch_fits(plan: Plan, model: Classifier) -> None:
    """On a CPU, the pieces are the recipe's own."""
    size = model.preprocessing.size
    images = math.ceil(plan.recipe.batch_size / distributed.world_size())
    per_piece = math.ceil(images / plan.recipe.accumulate)
    if _surely_fits(model, size, per_piece):
        return
    per_image = _least_bytes_per_image(skeleton(model.config), size)
    if plan.recipe.gradient_checkpointing:  # One block's outputs are in memory at a time.
        per_image //= max(1, len(list(blocks_of(model))))

    # The estimate is a floor, so the pieces that are suggested leave much room.
    pieces = min(images, math.ceil(4 * images * per_image / computer_memory()))
    cure = f"add --set accumulate={pieces}, or choose a smaller image_size"
    require_memory(per_piece * per_image, f"training on {per_piece} images at once", cure)


def _surely_fits(model: Classifier, size: tuple[int, int], images: int) -> bool:
    """It would even if every layer ran on every pixel. So a small job is spared the time that measuring takes."""
    widths = [len(layer.weight) for layer in model.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    return 4 * images * math.prod(size) * (model.config.channels + sum(widths)) < computer_memory()


@torch.no_grad()
def _least_bytes_per_image(model: Classifier, size: tuple[int, int]) -> int:
    """The image, and the outputs of a skeleton's linear layers and convolutions. Training keeps about that or more.

    Of a skeleton that has real weights, the count ends once it has passed the computer's memory.
    """
    is_empty = any(parameter.is_meta for parameter in model.parameters())
    _, shape = model.input_shape(size)
    images = torch.zeros(1, *shape, device="meta" if is_empty else "cpu")
    sizes = [images.nbytes]

    def count(layer: nn.Module, inputs: Any, output: Any) -> None:
        if isinstance(output, Tensor):
            sizes.append(output.nbytes)
        if not is_empty and sum(sizes) > computer_memory():
            raise _PastTheLimit

    for layer in model.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            layer.register_forward_hook(count)
    with suppress(_PastTheLimit), torch.random.fork_rng(devices=[]):
        model.to(images.device).eval()(images, *model.blank_inputs(images))
    return sum(sizes)


class _PastTheLimit(Exception):
    """It ends a forward pass whose size is already known to be too large."""


def with_fitting_pieces(plan: Plan, request: Request, model: Classifier, together: int | None) -> Plan:
    """The plan with the `accumulate` at which the model trains in its GPU's free memory, unless one is asked for.

    `together` is the objective's.
    """
    device = next(model.parameters()).device
    if device.type == "cpu" and not plan.freeze:
        _check_batch_fits(plan, model)
    if device.type != "cuda" or plan.freeze or "accumulate" in request.settings:
        return plan
    recipe = plan.recipe
    together = run_length(recipe.batch_size, together)
    if together is None:
        return replace(plan, recipe=replace(recipe, accumulate=1))

    weights = sum(parameter.nbytes for parameter in model.parameters())
    room = USABLE_SHARE * free_memory(device) - COPIES_OF_WEIGHTS * weights
    per_image = bytes_per_image(
        model, choose_precision(recipe.precision, device), recipe.gradient_checkpointing
    )
    runs_per_piece = max(1, room // (together * per_image))
    images_per_piece = max(2, together * runs_per_piece)  # BatchNorm cannot take one alone.

    images = math.ceil(recipe.batch_size / distributed.world_size())
    pieces = torch.tensor(math.ceil(images / images_per_piece), device=device)
    agreed = int(distributed.largest(pieces))  # All processes must cut a batch in the same places.
    return replace(plan, recipe=replace(recipe, accumulate=agreed))


def bytes_per_image(model: Classifier, dtype: torch.dtype, checkpointing: bool = False) -> int:
    """What one more image adds to the tensors that are kept for the backward pass."""
    return _saved_bytes(model, 2, dtype, checkpointing) - _saved_bytes(model, 1, dtype, checkpointing)


def _saved_bytes(model: Classifier, batch_size: int, dtype: torch.dtype, checkpointing: bool) -> int:
    sizes: dict[int, int] = {}  # by address, because many tensors are views of the same memory

    def note(x: Tensor) -> Tensor:
        storage = x.untyped_storage()
        sizes[storage.data_ptr()] = storage.nbytes()
        return x.detach()

    # With gradient checkpointing a block keeps its inputs, and only one block at a time holds more.
    block_inputs = [0]
    inside_blocks = [0]

    def enter(block: nn.Module, inputs: tuple[Any, ...]) -> None:
        block_inputs.append(sum(x.nbytes for x in inputs if isinstance(x, Tensor)))
        inside_blocks.append(-sum(sizes.values()))

    def leave(block: nn.Module, inputs: Any, output: Any) -> None:
        inside_blocks[-1] += sum(sizes.values())

    _, shape = model.input_shape(model.preprocessing.size)
    images = next(model.parameters()).new_zeros(batch_size, *shape)
    model.eval()  # so that BatchNorm learns nothing from these blank images
    with (
        torch.enable_grad(),
        autocast(model, dtype),
        torch.autograd.graph.saved_tensors_hooks(note, lambda x: x),
        ExitStack() as hooks,
    ):
        for block in blocks_of(model) if checkpointing else []:
            hooks.enter_context(block.register_forward_pre_hook(enter))
            hooks.enter_context(block.register_forward_hook(leave))
        model(images, *model.blank_inputs(images))
    outside_blocks = images.nbytes + sum(sizes.values()) - sum(inside_blocks)
    # That block's gradients are no longer small beside the rest, so they count as much again.
    return outside_blocks + sum(block_inputs) + 2 * max(inside_blocks)
