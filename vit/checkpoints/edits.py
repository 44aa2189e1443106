"""What has been done to a model since it was built, apart from changing its weights or its layers."""

from collections.abc import Iterator
from textwrap import shorten
from typing import Any, Literal, NamedTuple

from torch import nn

from vit.checkpoints.attributes import attributes, hooks, written_out
from vit.model.block import StochasticDepth

DROPOUTS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.AlphaDropout, StochasticDepth)


class Edit(NamedTuple):
    """A setting differs from the one that was built, a rate is dropout's, and a note is a new attribute."""

    kind: Literal["setting", "rate", "code", "note"]
    name: str  # such as blocks.0.attn.scale
    text: str  # for the user


def find_edits(model: nn.Module, built: nn.Module) -> list[Edit]:
    """How `model` differs from one that has just been built with the same layers."""
    layers, built_layers = dict(model.named_modules()), dict(built.named_modules(remove_duplicate=False))
    paths, built_paths = _paths(model), _paths(built)
    edits = []
    for path, layer in layers.items():
        original, title = built_layers[path], path or "the model"
        if type(layer) is not type(original):
            edits.append(Edit("code", path, f"the class of {title} has been defined again since it was made"))
        own_hooks, built_hooks = hooks(layer), hooks(original)
        if own_hooks != built_hooks and written_out(own_hooks, paths) != written_out(
            built_hooks, built_paths
        ):
            edits.append(Edit("code", path, f"{title} has a hook"))
        edits += _edited_attributes(f"{path}." if path else "", layer, original, paths, built_paths)
    return edits


def _paths(model: nn.Module) -> dict[int, str]:
    return {id(layer): path for path, layer in model.named_modules()}


def _edited_attributes(
    prefix: str, layer: nn.Module, original: nn.Module, paths: dict[int, str], built_paths: dict[int, str]
) -> Iterator[Edit]:
    own, built = attributes(layer), attributes(original)
    for name in own | built:
        full_name = prefix + name
        if name not in built and not hasattr(type(original), name):
            yield Edit("note", full_name, f"{full_name} was set after the model was built")
            continue
        default: Any = built[name] if name in built else getattr(type(original), name)
        if name not in built and callable(default):
            yield Edit("code", full_name, f"the method {full_name} has been replaced")
            continue

        if own.get(name) is default:
            continue
        found, wanted = written_out(own.get(name), paths), written_out(default, built_paths)
        if found != wanted:
            is_rate = "drop" in name or (name == "p" and isinstance(layer, DROPOUTS))
            text = f"{full_name} is {shorten(found, 60)}, and its config gives {shorten(wanted, 60)}"
            yield Edit("rate" if is_rate else "setting", full_name, text)
