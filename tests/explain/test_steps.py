import pytest
import torch
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

import vit
from tests.helpers import randomize, small_vit
from vit.explain.costs import walk
from vit.recording import LISTENERS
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


def hooks_and_backends(model):
    return [
        (len(module._forward_hooks), len(module._forward_pre_hooks), getattr(module, "backend", None))
        for module in model.modules()
    ]


def test_tracing_leaves_the_model_as_it_was_even_when_it_fails():
    model = small_vit()
    model.blocks[0].attn.backend = "sdpa"
    model.norm.register_forward_hook(lambda *_: None)
    before = hooks_and_backends(model)
    steps = vit.trace(model, torch.randn(1, 3, 16, 16))
    with pytest.raises(ValueError, match="patch size"):
        vit.trace(model, torch.randn(1, 3, 16, 17))
    assert hooks_and_backends(model) == before and not LISTENERS

    model(torch.randn(2, 3, 16, 16))
    assert all(len(step) == 1 for step in steps.values())


def test_the_steps_are_the_documented_ones_in_order_and_the_logits_depend_on_them():
    steps = vit.trace(small_vit(depth=1, mlp="depthwise"), torch.randn(1, 3, 16, 16))
    attention = [f"attn.{name}" for name in ("qkv", "qkv_split", "q", "k", "v", "weights", "mixed", "proj")]
    mlp = [f"mlp.{name}" for name in ("fc1", "depthwise", "hidden", "fc2")]
    block = [f"blocks.0.{name}" for name in ("norm1", *attention, "after_attn", "norm2", *mlp, "after_mlp")]
    assert list(steps) == [
        "patches",
        "patch_embed",
        "tokens",
        "positioned",
        *block,
        "norm",
        "features",
        "logits",
    ]

    only_shown = ("patches", "blocks.0.attn.qkv_split")
    on_the_way = [step for name, step in steps.items() if name not in only_shown]
    assert all(gradient.any() for gradient in torch.autograd.grad(steps["logits"][0, 0], on_the_way))


def test_with_layer_scale_a_branchs_last_step_is_what_the_block_adds():
    model = randomize(build(DINOv2Config(**SIZES)))
    steps = vit.trace(model, torch.randn(1, 3, 16, 24))
    assert_close(steps["blocks.0.after_attn"], steps["positioned"] + steps["blocks.0.attn.proj"])
    assert_close(steps["blocks.0.after_mlp"], steps["blocks.0.after_attn"] + steps["blocks.0.mlp.fc2"])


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
        model(image)
    assert sum(step.flops for step in steps) == counter.get_total_flops()
    assert sum(step.parameters for step in steps) == sum(x.numel() for x in model.parameters())
    assert [step[:2] for step in steps[1:]] == [
        (name, x.shape[1:]) for name, x in vit.trace(model, image).items()
    ]


def test_each_of_attentions_products_is_charged_to_its_own_step():
    flops = {step.name: step.flops for step in walk(vit.ViTConfig(depth=1))}
    one_product = 2 * 12 * 50 * 50 * 64
    assert flops["blocks.0.attn.weights"] == flops["blocks.0.attn.mixed"] == one_product
