"""A hash of all that a frozen body's features depend on, apart from the image."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import asdict, is_dataclass
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import torch
from torch import Tensor, nn

import vit_kernels
from vit.checkpoints.attributes import attributes, contents, hooks, written_out
from vit.checkpoints.edits import DROPOUTS
from vit.model import Classifier

# The packages whose code a key can stand for. Code of the user's own may do anything, and change at any time.
KNOWN_PACKAGES = {"vit", "vit_kernels", "torch", "torchvision", "timm", "einops"}
KNOWN_PACKAGES |= {"abc", "builtins", "collections", "enum", "functools", "typing"}
# These settings act only on the head, or only in training.
IRRELEVANT = {"num_classes", "dropout", "attention_dropout", "drop_path"}


def tensors_digest(tensors: Iterable[Tensor], prefix: str = "") -> str:
    """A short hash of the text `prefix` and then of the tensors' bytes."""
    digest = hashlib.sha256(prefix.encode())
    for tensor in tensors:
        digest.update(tensor.cpu().flatten().contiguous().view(torch.uint8).numpy().data)
    return digest.hexdigest()[:16]


def body_digest(model: Classifier) -> str:
    """A short hash of every weight but the head's."""
    return tensors_digest(x for name, x in model.state_dict().items() if not name.startswith("head."))


def body_key(body: nn.Module) -> str | None:
    """A hash of the layers, their settings, their weights and our code. None if the user's own code takes part."""
    layers = dict(_without_heads(body))
    if _has_unknown_code(layers.values()):
        return None
    paths = {id(layer): path for path, layer in layers.items()}
    description = [source_digest(), torch.__version__]
    weights: list[Tensor] = []
    for path, layer in layers.items():
        description.append(f"{path} {type(layer).__qualname__} {written_out(_settings(layer), paths)}")
        weights += [*layer.parameters(recurse=False), *layer.buffers(recurse=False)]
    return tensors_digest((x.detach() for x in weights), prefix="\n".join(description))


@cache
def source_digest() -> str:
    """A hash of our own source files, which change with an upgrade, or when a reader tries something out."""
    digest = hashlib.sha256()
    for package in (Path(__file__).parents[1], Path(vit_kernels.__file__).parent):
        for file in sorted(package.rglob("[!.]*.py")):
            digest.update(file.read_bytes())
    return digest.hexdigest()


def _without_heads(layer: nn.Module, path: str = "body") -> Iterator[tuple[str, nn.Module]]:
    yield path, layer
    for name, child in layer.named_children():
        if not (name == "head" and isinstance(layer, Classifier)):
            yield from _without_heads(child, f"{path}.{name}")
    if isinstance(layer, Classifier):
        for place, part in enumerate(layer.features_in_head()):
            yield from _without_heads(part, f"{path}.head.{place}")


def _settings(layer: nn.Module) -> dict[str, Any]:
    if isinstance(layer, DROPOUTS):
        return {}
    settings = attributes(layer)
    config: Any = settings.get("config")
    if is_dataclass(type(config)):
        settings["config"] = {name: x for name, x in asdict(config).items() if name not in IRRELEVANT}
    return {name: x for name, x in settings.items() if name not in IRRELEVANT}


def _has_unknown_code(layers: Iterable[nn.Module]) -> bool:
    """Whether there is a hook, or a class, a method or an attribute from another package."""
    if nn.modules.module._global_forward_hooks or nn.modules.module._global_forward_pre_hooks:
        return True
    classes: set[type] = set()
    parts: list[Any] = []
    for layer in layers:
        if hooks(layer):
            return True
        classes.update(type(layer).__mro__)
        parts += contents(attributes(layer))
    classes.discard(nn.Module)  # Other libraries add helpers to it that no forward pass calls.
    parts += classes
    parts += [method for kind in classes for method in vars(kind).values() if type(method) is FunctionType]
    return any(_package_of(part) not in KNOWN_PACKAGES for part in parts)


def _package_of(part: Any) -> str:
    function = getattr(part, "func", part)  # what is inside a functools.partial
    return (getattr(function, "__module__", None) or "builtins").partition(".")[0]
