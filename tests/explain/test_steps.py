import pytest
import torch
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

import vit
from tests.helpers import randomize, small_vit
from vit.explain.costs import walk
from vit.model.recorder import Recorder
from vit.variants import build
from vit.variants.cnn import CNNConfig
from vit.variants.conv_stem import ConvStemConfig
from vit.variants.dinov2 import DINOv2Config


def test_every_backend_shows_the_same_steps_and_keeps_its_logits(backend, device):
    model, images = randomize(small_vit(mlp="depthwise")).to(device), torch.randn(3, 3, 16, 8, device=device)
    vit.set_backend(model, "reference")
    expected = vit.trace(model, images)
    vit.set_backend(model, backend)
    steps = vit.trace(model, images)

    assert list(steps) == list(expected)
    assert (next(iter(steps)), next(reversed(steps))) == ("patches", "logits")
    assert all(len(step) == 3 for step in steps.values())
    assert_close(steps, expected, rtol=1e-4, atol=1e-4)
    assert_close(steps["logits"], model(images))


SIZES = {"image_size": (16, 24), "patch_size": 4, "dim": 32, "depth": 2, "heads": 2}


@pytest.mark.parametrize(
    "config",
    [
        vit.ViTConfig(**SIZES),
        vit.ViTConfig(**SIZES, mlp="depthwise", patch_overlap=2, channels=1, num_classes=0),
        DINOv2Config(**SIZES, registers=2, pool_patches=True),
        ConvStemConfig(**SIZES),
        CNNConfig(image_size=(16, 24)),
    ],
)
def test_the_walk_agrees_with_the_model_and_with_pytorchs_flop_counter(config):
    model, image, steps = build(config), torch.randn(1, config.channels, 16, 24), walk(config)
    vit.set_backend(model, "reference")
    with FlopCounterMode(display=False) as counter:
        model(image, Recorder(lambda name, step: None))
    shown_apart = sum(
        step.flops for step in steps if step.name.endswith("attn.weights")
    )  # a trace does QKᵀ twice
    assert sum(step.flops for step in steps) == counter.get_total_flops() - shown_apart
    assert sum(step.parameters for step in steps) == sum(x.numel() for x in model.parameters())
    assert [step[:2] for step in steps[1:]] == [
        (name, x.shape[1:]) for name, x in vit.trace(model, image).items()
    ]
