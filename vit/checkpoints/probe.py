"""Running a model on random images, to learn what looking at it cannot tell."""

from contextlib import ExitStack

import torch
from torch import Tensor

from vit.backends import modules_with_backend
from vit.classifier import Classifier


def same_outputs(model: Classifier, other: Classifier) -> bool:
    """Whether two models with the same weights predict exactly the same."""
    found, wanted = probe(model), probe(other)
    if [(x.shape, x.dtype) for x in found] != [(x.shape, x.dtype) for x in wanted]:
        return False
    return all(torch.allclose(x, y, rtol=0, atol=0, equal_nan=True) for x, y in zip(found, wanted))


def probe(model: Classifier, training: bool = False) -> list[Tensor]:
    """What the head reads, since a fresh head hides that behind its zeros, and then the output.

    The model's mode and backend, and PyTorch's random state, are left as they were.
    """
    weight = next(model.parameters())
    results: list[Tensor] = []
    with ExitStack() as undo:
        undo.enter_context(torch.random.fork_rng(devices=[weight.device] if weight.is_cuda else []))
        for layer in model.modules():
            undo.callback(setattr, layer, "training", layer.training)
            layer.training = training
        for layer in modules_with_backend(model):
            undo.callback(setattr, layer, "backend", layer.backend)
            layer.backend = "auto"
        undo.enter_context(model.head.register_forward_pre_hook(lambda _, inputs: results.extend(inputs)))

        # Gradients are on, since a hook that watches them fails without.
        undo.enter_context(torch.set_grad_enabled(not weight.is_inference()))
        torch.default_generator.manual_seed(0)
        images = torch.randn(2, model.config.channels, *model.preprocessing.size).to(weight).requires_grad_()
        results.append(model(images, *model.blank_inputs(images)))
    return [x.detach() for x in results if isinstance(x, Tensor)]
