"""Models that are built empty, to be measured or to be filled with weights that already exist."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import init
from torch.overrides import TorchFunctionMode

from vit.backends import modules_with_backend, set_backend
from vit.classifier import Classifier
from vit.units import units_of
from vit.variants.factory import build, is_adaptable, override, runs_users_code

MOST_BLOCKS = 1000
SEED = 271828  # It is not one that users choose, so that a random draw of theirs is not repeated by chance.


def skeleton(config: Any) -> Classifier:
    """The model that `config` describes, on the meta device: its weights have shapes, but no values and no memory.

    A user's variant may compute with values as it is built, so it is built in full, on the CPU.
    """
    if runs_users_code(config):
        with torch.device("cpu"), _own_random_state():
            return build(config)
    _check_depth(config)
    try:
        # Only a backbone of timm's draws anything here.
        with torch.device("meta"), _NoDraws(), torch.random.fork_rng(devices=[]):
            return build(config)
    except (RuntimeError, TypeError, OverflowError) as error:
        if not isinstance(error, OverflowError) and "overflow" not in str(error).lower():
            raise
        raise ValueError("the model is too large for any memory: its sizes overflow 64 bits") from error


def _check_depth(config: Any) -> None:
    """Even without their weights, enough layers take minutes to build and fill the memory."""
    for name, value in vars(config).items():
        if "depth" in name and np.sum(np.array(value, dtype=object)) > MOST_BLOCKS:
            raise ValueError(f"{name} {value} is too large: the limit is {MOST_BLOCKS:,} blocks")
        if is_dataclass(value):  # a backbone's
            _check_depth(value)


def skeleton_for(config: Any, weights: dict[str, Tensor]) -> Classifier:
    """A skeleton in the dtype of these weights, which the buffers that no checkpoint holds must have too."""
    model = skeleton(config)
    default = torch.get_default_dtype()
    dtype = next((x.dtype for x in weights.values() if x.is_floating_point()), default)
    return model if dtype == default else model.to(dtype)


def fill(model: Classifier, weights: dict[str, Tensor]) -> None:
    """Give a skeleton copies of these weights, and move the rest of it to their device."""
    model.load_state_dict({name: tensor.clone() for name, tensor in weights.items()}, assign=True)
    model.to(next(model.parameters()).device)


def rebuilt(model: Classifier, changes: dict[str, Any], weights: dict[str, Tensor]) -> Classifier:
    """A new model with these changes to the config and copies of these weights, otherwise like `model`."""
    new = skeleton_for(override(model.config, changes), weights)
    new.set_task(model.task, units_of(model.head))
    fill(new, weights)
    new.labels = list(model.labels)
    new.preprocessing = model.preprocessing
    new.pretrained = model.pretrained
    new.learned_from = model.learned_from
    set_backend(new, modules_with_backend(model)[0].backend)
    return new.train(model.training)


def merge_tokens(model: Classifier, per_block: int) -> Classifier:
    """A copy of `model` that merges this many pairs of similar tokens in every block. It needs no training."""
    model = model.without_pretraining_parts()
    if not is_adaptable(model.config):
        raise ValueError(
            f"a {type(model).__name__} cannot merge tokens: our own ViT, DeiT, DINOv2, CLIP or SigLIP can, "
            "unless it segments, detects, or was trained with a table's columns"
        )
    return rebuilt(model, {"merge": per_block}, model.state_dict())


@contextmanager
def _own_random_state() -> Iterator[None]:
    """Every build draws the same numbers, and whoever draws next gets what they would have got without it."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            random.seed(SEED)
            np.random.seed(SEED)
            torch.default_generator.manual_seed(SEED)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


class _NoDraws(TorchFunctionMode):
    """On the meta device these draw nothing, yet import SymPy or all of torch.compile, which takes a second."""

    DRAWS = (init.normal_, init.uniform_, init.kaiming_uniform_, Tensor.normal_, Tensor.uniform_)

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs = kwargs or {}
        if func in self.DRAWS:
            tensor = args[0] if args else kwargs["tensor"]
            if tensor.is_meta:
                return tensor
        return func(*args, **kwargs)
