"""Working with a checkpoint's tensors by name."""

import re
from typing import Any

import torch
from torch import Tensor, nn

Weights = dict[str, Tensor]


def weights_mismatch(model: nn.Module, weights: Weights) -> str | None:
    """Why these are not exactly the weights of `model`, or None if they are."""
    wanted = model.state_dict()
    shared = wanted.keys() & weights.keys()
    problems = {
        "unexpected": weights.keys() - shared,
        "missing": wanted.keys() - shared,
        "wrongly shaped": {name for name in shared if wanted[name].shape != weights[name].shape},
    }
    for kind, names in problems.items():
        if names:
            return f"{kind} weights: {', '.join(sorted(names)[:3])} ({len(names)} in all)"
    return None


def rename(weights: Weights, rules: dict[str, Any]) -> Weights:
    """Apply each regular expression -> replacement, in order, to every name."""
    for pattern, replacement in rules.items():
        weights = {re.sub(pattern, replacement, name): tensor for name, tensor in weights.items()}
    return weights


def join(weights: Weights, layers: list[str], joined: str) -> Weights:
    """Attention layers that read the same input, such as query, key and value, as the one layer that we have."""
    weights, first = dict(weights), f".attn.{layers[0]}."
    for name in [name for name in weights if first in name]:
        parts = [weights.pop(name.replace(first, f".attn.{layer}.")) for layer in layers]
        weights[name.replace(first, f".attn.{joined}.")] = torch.cat(parts)
    return weights


def add_zero_qkv_biases(weights: Weights) -> Weights:
    """Our QKV layer always has a bias. One of zeros equals none."""
    layers = {name.removesuffix("weight"): x for name, x in weights.items() if name.endswith("qkv.weight")}
    return {f"{layer}bias": weight.new_zeros(len(weight)) for layer, weight in layers.items()} | weights
