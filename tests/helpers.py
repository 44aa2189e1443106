"""Shared by tests in several folders."""

from functools import partial

import numpy as np
import torch
from PIL import Image
from torch.testing import assert_close

import vit
from vit.training.watcher import Watcher
from vit_kernels import attention, scaled_dot_product_attention
from vit_kernels.accuracy import errors

DTYPES = [torch.float32, torch.float16, torch.bfloat16]


def attention_errors(*inputs, backend="triton", grad_out=None, **options):
    """The error rule for [qkv] or [q, k, v], either followed by a bias that gets a gradient."""
    function = attention if inputs[0].ndim == 5 else scaled_dot_product_attention
    reference = partial(function, backend="reference", **options)
    if grad_out is None:
        grad_out = torch.randn_like(reference(*inputs))
    return errors(partial(function, backend=backend, **options), reference, list(inputs), grad_out)


def assert_accurate(*inputs, **options):
    report = attention_errors(*inputs, **options)
    assert all(error.ok for error in report), report


def small_vit(**changes):
    sizes = {"image_size": 16, "patch_size": 4, "dim": 32, "depth": 2, "heads": 2, "num_classes": 5}
    return vit.ViT(vit.ViTConfig(**sizes | changes))


@torch.no_grad()
def randomize(model):
    """Default initial values hide mistakes behind zeros, ones and tiny scales."""
    for parameter in model.parameters():
        parameter.normal_(std=0.3)
    return model.eval()


def relative_error(found, expected):
    assert found.shape == expected.shape
    return ((found - expected).abs().max() / expected.abs().max()).item()


@torch.no_grad()
def scramble(model):
    """Like `randomize`, at sizes that keep a deep model's activations near 1 and its attention uneven."""
    for name, parameter in model.named_parameters():
        if name.endswith("weight") and parameter.ndim > 1:
            parameter.normal_(std=parameter[0].numel() ** -0.5)
        else:
            parameter.normal_(mean=1.0 if name.endswith("weight") else 0.0, std=0.2)
    return model.eval()


def write_class_folders(root, names, count, side=8):
    """Makes `root/name/0.png, …` for each name. The last part of a name, its class, decides the colour."""
    colours = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}
    for name in names:
        (root / name).mkdir(parents=True)
        chance = np.random.default_rng(list(name.encode()))
        colour = np.array(colours.get(name.split("/")[-1], 90))
        for index in range(count):
            pixels = 0.7 * colour + chance.uniform(0, 70, (side, side, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(root / name / f"{index}.png")
    return root


class StopAfter(Watcher):
    """Presses Ctrl-C one training step after this many epochs have ended."""

    def __init__(self, epochs):
        self.left = epochs

    def note(self, text):
        if text.startswith("epoch "):
            self.left -= 1

    def stage(self, description, total):
        def advance(count=1):
            if description == "Training" and self.left == 0:
                raise KeyboardInterrupt

        return advance


def assert_same_weights(first, second):
    assert_close(vit.load(first).state_dict(), vit.load(second).state_dict(), rtol=0, atol=0)


def flat(scores):
    """With the scores of each class among the others, since `pytest.approx` takes no nested dictionary."""
    flattened = {}
    for name, value in scores.items():
        if isinstance(value, dict):
            flattened |= {f"{name}/{key}": inner for key, inner in flat(value).items()}
        else:
            flattened[name] = value
    return flattened
