"""Models that are built empty, to be measured or to be filled with weights that already exist."""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from vit.backends import modules_with_backend, set_backend
from vit.classifier import Classifier
from vit.variants.factory import build, is_adaptable, override


def skeleton(config: Any) -> Classifier:
    """The model that `config` describes, on the meta device: its weights have shapes, but no values and no memory."""
    with torch.device("meta"), _NoNormalDraws():
        return build(config)


def rebuilt(model: Classifier, changes: dict[str, Any], weights: dict[str, Tensor]) -> Classifier:
    """A new model with these changes to the config and copies of these weights, otherwise like `model`."""
    new = skeleton(override(model.config, changes))
    new.load_state_dict({name: tensor.clone() for name, tensor in weights.items()}, assign=True)
    new.labels = list(model.labels)
    new.preprocessing = model.preprocessing
    new.pretrained = model.pretrained
    set_backend(new, modules_with_backend(model)[0].backend)
    return new.train(model.training)


def merge_tokens(model: Classifier, per_block: int) -> Classifier:
    """A copy of `model` that merges this many pairs of similar tokens in every block. It needs no training."""
    if not is_adaptable(model.config):
        raise ValueError(f"a {type(model).__name__} cannot merge tokens: our own ViT, DeiT or DINOv2 can")
    return rebuilt(model, {"merge": per_block}, model.state_dict())


class _NoNormalDraws(TorchFunctionMode):
    """On the meta device these draw nothing, yet import all of torch.compile, which takes over a second."""

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs = kwargs or {}
        if func in (torch.nn.init.normal_, torch.Tensor.normal_):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs)
