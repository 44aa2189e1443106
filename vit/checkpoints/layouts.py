"""How another library names and arranges a model's weights, as a table that is read in both directions."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import torch
from einops import rearrange

from vit.checkpoints.weights import Weights


class Joined(NamedTuple):
    """Several of their tensors that are one of ours, such as query, key and value."""

    parts: tuple[str, ...]
    dim: int = 0


Names = Mapping[str, str | Joined]


class Layout:
    """`names` has our name of a layer or a weight on the left, and theirs on the right.

    A # stands for a number, which is the same on both sides. A name that is not in the table stays as it is.
    """

    def __init__(self, names: Names) -> None:
        self.names = {
            ours: theirs if isinstance(theirs, Joined) else Joined((theirs,))
            for ours, theirs in names.items()
        }

    def to_ours(self, weights: Weights) -> Weights:
        left, converted = dict(weights), {}
        for ours, (parts, dim) in self.names.items():
            for name in list(left):
                if our_name := _translate(name, parts[0], ours):
                    tensors = [left.pop(_translate(name, parts[0], part)) for part in parts]
                    converted[our_name] = torch.cat(tensors, dim) if len(parts) > 1 else tensors[0]
        return converted | left

    def to_theirs(self, weights: Weights) -> Weights:
        left, converted = dict(weights), {}
        for ours, (parts, dim) in self.names.items():
            for name in list(left):
                if _translate(name, ours, ours):
                    for part, tensor in zip(parts, left.pop(name).chunk(len(parts), dim), strict=True):
                        converted[_translate(name, ours, part)] = tensor.contiguous()
        return converted | left


def _translate(name: str, source: str, target: str) -> str:
    """`name` with `target` in place of `source` at its start. It is empty if `name` starts otherwise."""
    pattern = r"(\d+)".join(map(re.escape, source.split("#")))
    match = re.match(rf"{pattern}(?=\.|$)", name)
    if not match:
        return ""
    return target.replace("#", "{}").format(*match.groups()) + name[match.end() :]


class SwinLayout(Layout):
    """Their QKV layer gives all queries, then all keys, then all values. Our Swin's goes head by head."""

    def __init__(self, names: Names, heads: tuple[int, ...]) -> None:
        super().__init__(names)
        self.heads = heads

    def to_ours(self, weights: Weights) -> Weights:
        return self._reordered(super().to_ours(weights), "(three h d) ... -> (h three d) ...")

    def to_theirs(self, weights: Weights) -> Weights:
        return super().to_theirs(self._reordered(weights, "(h three d) ... -> (three h d) ..."))

    def _reordered(self, weights: Weights, pattern: str) -> Weights:
        weights = dict(weights)
        for stage, heads in enumerate(self.heads):
            for name, tensor in weights.items():
                # A tensor that cannot be shared out is left as it is, and is refused later for its shape.
                if re.match(rf"stages\.{stage}\.\d+\.attn\.qkv\.", name) and len(tensor) % (3 * heads) == 0:
                    weights[name] = rearrange(tensor, pattern, three=3, h=heads)
        return weights
