"""Every step of a forward pass, by name.

Most steps are some layer's input or output, and a hook hears them. The model shows the others with `record`.
"""

import re
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Literal

import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from vit.backends import modules_with_backend
from vit.classifier import Classifier
from vit.model import ViT
from vit.model.attention import Attention
from vit.model.block import Block
from vit.model.mlp import MLP, DepthwiseMLP
from vit.model.patches import PatchEmbedding
from vit.recording import LISTENERS, Listener
from vit.speed.acceleration import unwrapped
from vit.variants.coat_parallel import Scale
from vit.variants.cross_attention import CrossAttention, CrossBlock
from vit.variants.crossvit import Visit
from vit.variants.localvit import LocalBlock
from vit.variants.merging import MergingBlock
from vit.variants.parts import VariantBlock
from vit.variants.positions import BlockThenPositions
from vit.variants.stages import NormedPatches
from vit.variants.t2t import TokenBlock, TokensToToken

# Where a step is found: one side of a layer. "windows" are the pixels under each place of a convolution.
Side = Literal["input", "output", "windows"]
Place = tuple[Side, str]
ITSELF = ""  # in place of a layer's name: the module that has the step

BLOCK: dict[str, Place | None] = {
    "norm1": ("output", "norm1"),
    "after_attn": ("input", "norm2"),
    "norm2": ("output", "norm2"),
    "after_mlp": ("output", ITSELF),
}

# Each kind of module's steps. A subclass's entry wins over its base's, and a module's over its parts'.
# None means that the module records that step itself.
STEPS: dict[type, dict[str, Place | None]] = {
    Classifier: {"norm": ("output", "norm"), "features": ("input", "head"), "logits": ("output", "head")},
    ViT: {"patch_embed": ("output", "patch_embed"), "positioned": ("input", "drop")},
    PatchEmbedding: {"patches": ("windows", "proj"), "patch_embed": ("output", ITSELF)},
    Block: BLOCK,
    Attention: {"qkv": ("output", "qkv"), "mixed": ("input", "proj"), "proj": ("output", "proj")},
    MLP: {"fc1": ("output", "fc1"), "hidden": ("output", "act"), "fc2": ("output", "fc2")},
    DepthwiseMLP: {"depthwise": ("input", "act")},
    # A branch's last step is what the block adds to the tokens, so it includes any LayerScale.
    VariantBlock: {"attn.proj": ("output", "ls1"), "mlp.fc2": ("output", "ls2")},
    BlockThenPositions: {"after_mlp": ("input", "positions"), "positioned": ("output", "positions")},
    MergingBlock: {"after_attn": None},
    LocalBlock: {"norm1": ("output", "norm1"), "after_mlp": ("output", ITSELF)},
    CrossAttention: {"kv": ("output", "kv"), "mixed": ("input", "proj"), "proj": ("output", "proj")},
    CrossBlock: BLOCK | {"norm1": None},  # Its first norm runs twice, so it is no one step.
    Visit: {"there": ("output", "there"), "norm1": ("output", "norm1"), "back": ("output", "back")},
    Scale: BLOCK | {"after_mlp": None},
    NormedPatches: {"patch_embed": ("input", "norm"), "patch_norm": ("output", "norm")},
    TokenBlock: BLOCK | {"windows": ("input", ITSELF)},
    TokensToToken: {"patches": ("input", "project")},
}

# A step is named after its module's path, with these changes in this order.
RENAMES = {
    r"patch_embed\.layers\.": "t2t.",
    r"patch_embed\.": "",
    r"stages\.(\d+)\.(\d+)\.": r"stages.\1.blocks.\2.",
}


def trace(model: Classifier, images: Tensor, *inputs: Tensor) -> OrderedDict[str, Tensor]:
    """Run the model and return its steps in order, from "patches" to "logits", each batch first.

    It runs the reference backend, whose logits are any other's up to rounding. Gradients are tracked as usual.
    `inputs` are the model's further arguments, such as a table's rows. By default they are blank.
    """
    model = unwrapped(model)
    steps: OrderedDict[str, Tensor] = OrderedDict()
    with listening(model, steps.__setitem__):
        model(images, *(inputs or model.blank_inputs(images)))
    return steps


@contextmanager
def listening(model: nn.Module, listener: Listener) -> Iterator[None]:
    """While this lasts, the model computes attention as it is written out, and `listener` gets every step."""
    with ExitStack() as undo:
        for module in modules_with_backend(model):
            undo.callback(setattr, module, "backend", module.backend)
            module.backend = "reference"

        taken = set()
        for path, module in model.named_modules():
            LISTENERS[module] = partial(_tell, listener, path)
            undo.callback(LISTENERS.pop, module, None)
            for step, place in _steps_of(module).items():
                name = _full_name(path, step)
                if place is None or name in taken:
                    continue
                side, layer_name = place
                layer = module if layer_name == ITSELF else getattr(module, layer_name, None)
                if isinstance(layer, nn.Module):
                    taken.add(name)
                    undo.enter_context(_hook(layer, side, name, listener))
        yield


def _steps_of(module: nn.Module) -> dict[str, Place | None]:
    steps: dict[str, Place | None] = {}
    for kind in reversed(type(module).__mro__):
        steps |= STEPS.get(kind, {})
    if isinstance(module, Classifier) and type(module).head_input is not Classifier.head_input:
        steps["features"] = None  # Its head reads something other than the features.
    return steps


def _full_name(path: str, step: str) -> str:
    name = f"{path}.{step}" if path else step
    for pattern, replacement in RENAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def _tell(listener: Listener, path: str, step: str, tensor: Tensor) -> None:
    listener(_full_name(path, step), tensor)


def _hook(layer: nn.Module, side: Side, name: str, listener: Listener) -> RemovableHandle:
    def before(layer: Any, inputs: tuple[Tensor, ...]) -> None:
        x = inputs[0]
        if side == "windows":  # A convolution never writes these out: (batch, 49, 3·16·16).
            x = F.unfold(x, layer.kernel_size, padding=layer.padding, stride=layer.stride).mT
        listener(name, x)

    def after(layer: nn.Module, inputs: tuple[Tensor, ...], output: Any) -> None:
        if isinstance(output, Tensor):  # A detector's head gives several, and the detector records its own.
            listener(name, output)

    return layer.register_forward_hook(after) if side == "output" else layer.register_forward_pre_hook(before)
