"""`vit.accelerate` computes what the model computes, and follows whatever is done to the model."""

import copy
from unittest.mock import Mock

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

import vit
from tests.helpers import scramble, small_vit
from tests.variants.families import every_family
from vit.model.mlp import MLP
from vit.speed import layers


def flops(call):
    with FlopCounterMode(display=False) as counter:
        call()
    return counter.get_total_flops()


@every_family
def test_every_family_gives_the_same_outputs_maps_and_gradients(name, changes):
    model = scramble(vit.create(name, **changes)).double()
    images = torch.randn(2, 3, 32, 32, dtype=torch.float64)
    learned = [x for x in model.parameters() if x.requires_grad]
    results = []
    for module in (model, vit.accelerate(model)):
        logits = module(images)
        gradients = torch.autograd.grad(logits.square().sum(), learned, materialize_grads=True)
        results.append([logits, module.features(images), module.feature_maps(images), gradients])
    assert_close(*results)


@pytest.mark.parametrize(
    "name, changes",
    [
        ("vit_mini_32", {}),
        ("vit_mini_32", {"mlp": "depthwise"}),
        ("vit_mini_32", {"positions": "rope"}),
        ("vit_mini_32", {"merge": 2}),
        ("vit_small_patch14_reg4_dinov2", {"depth": 4, "dim": 48, "image_size": 98}),
        ("deit_mini_32", {}),
        ("localvit_mini_32", {}),
        ("pit_mini_32", {}),
    ],
)
def test_the_last_block_skips_the_patches(name, changes):
    model = scramble(vit.create(name, **changes))
    fast, images = vit.accelerate(model), torch.randn(1, 3, *model.config.image_shape)
    assert_close(fast(images), model(images))
    assert flops(lambda: fast(images)) < 0.9 * flops(lambda: model(images))
    assert_close(fast.encode(images), model.encode(images))


def test_the_model_stays_as_it_was_and_shares_its_weights():
    model = small_vit(mlp="depthwise")
    before = repr(model)
    fast = vit.accelerate(model)
    fast(torch.randn(1, 3, 16, 16)).sum().backward()
    assert repr(model) == before
    assert dict(fast.named_parameters()).keys() == fast.state_dict().keys() == model.state_dict().keys()
    assert all(a is b and a.grad is not None for a, b in zip(fast.parameters(), model.parameters()))


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.double(),
        lambda model: model.load_state_dict(small_vit().state_dict(), assign=True),
        lambda model: setattr(model, "head", nn.Linear(32, 2)),
        lambda model: setattr(model.blocks[-1].attn, "scale", 1.0),
        lambda model: setattr(model.blocks[-1].mlp, "act", nn.ReLU()),
        lambda model: setattr(model.blocks[-1], "mlp", Mixing()),
        lambda model: setattr(model, "norm", Mixing()),
        lambda model: setattr(model, "features", lambda images: model.encode(images).mean(dim=1)),
        lambda model: model.blocks.pop(-1),
        lambda model: model.blocks[-1].register_forward_hook(lambda _, __, x: x.flip(1)),
        lambda model: nn.utils.parametrizations.weight_norm(model.blocks[0].mlp.fc1),
    ],
)
@pytest.mark.parametrize("first", [True, False])
def test_it_follows_changes_to_the_model(change, first):
    model = scramble(small_vit())
    if first:
        change(model)
    fast = vit.accelerate(model)
    if not first:
        fast(torch.randn(1, 3, 16, 16))
        change(model)
    images = torch.randn(2, 3, 16, 16, dtype=model.cls_token.dtype)
    assert_close(fast(images), model(images))


class Mixing(nn.Module):
    def forward(self, x, grid=None):
        return x + x.mean(dim=1, keepdim=True)


def test_a_subclass_that_reads_the_patches_gets_them_all():
    class MeanPooling(vit.ViT):
        def features(self, images):
            return self.encode(images).mean(dim=1)

    model, images = scramble(MeanPooling(small_vit().config)), torch.randn(2, 3, 16, 16)
    assert_close(vit.accelerate(model)(images), model(images))


def test_a_subclass_with_only_a_constructor_gets_every_shortcut():
    class Small(vit.ViT):
        def __init__(self):
            super().__init__(small_vit().config)

    fast, stock, images = vit.accelerate(Small()), vit.accelerate(small_vit()), torch.randn(2, 3, 16, 16)
    assert flops(lambda: fast(images)) == flops(lambda: stock(images))


def test_what_a_subclass_notes_on_itself_reaches_the_model():
    class Counting(vit.ViT):
        calls = 0

        def features(self, images):
            self.calls += 1
            return super().features(images)

    model, images = Counting(small_vit().config), torch.randn(2, 3, 16, 16)
    fast = vit.accelerate(model)
    fast(images)
    model(images)
    fast.features(images)
    assert model.calls == 3 and type(model.blocks[0].mlp) is MLP


def test_a_hook_is_handed_its_own_module():
    model, seen = small_vit(), []
    for module in model.modules():
        hook = module.register_forward_hook(lambda called, *_: seen.append(called))
        vit.accelerate(model)(torch.randn(1, 3, 16, 16))
        hook.remove()
        assert all(called is module for called in seen)
        assert seen or module is model.blocks  # A list of modules is never called.
        seen.clear()


def test_every_trainable_weight_of_a_headless_localvit_gets_a_gradient():
    model = vit.create("localvit_mini_32", num_classes=0)
    vit.accelerate(model)(torch.randn(2, 3, 32, 32)).sum().backward()
    assert all(weight.grad is not None for weight in model.parameters())


def test_training_and_eval_mode_are_the_models():
    model, images = small_vit(attention_dropout=0.5), torch.randn(2, 3, 16, 16)
    fast = vit.accelerate(model)
    assert not torch.equal(fast(images), fast(images))
    model.eval()
    assert not fast.training and torch.equal(fast(images), fast(images))
    fast.train()
    assert model.training and not torch.equal(fast(images), fast(images))


def test_the_depthwise_mlp_follows_the_backend(monkeypatch):
    kernel = Mock(wraps=layers.depthwise_gelu)
    monkeypatch.setattr(layers, "depthwise_gelu", kernel)
    model = small_vit(mlp="depthwise")
    fast = vit.accelerate(model)
    vit.set_backend(model, "reference")
    fast(torch.randn(1, 3, 16, 16))
    assert [call.kwargs["backend"] for call in kernel.call_args_list] == ["reference"] * 2


def test_it_can_be_saved_traced_and_copied(tmp_path):
    model, images = scramble(small_vit()), torch.randn(2, 3, 16, 16)
    fast = vit.accelerate(model)
    fast.labels = list("abcde")
    vit.save(fast, tmp_path)
    assert vit.load(tmp_path).labels == list("abcde")
    assert_close(vit.load(tmp_path)(images), fast(images))
    assert_close(vit.trace(fast, images), vit.trace(model, images))

    other = copy.deepcopy(fast)
    nn.init.zeros_(other.head.weight)
    assert not other(images).diff(dim=0).any()
    assert_close(fast(images), vit.load(tmp_path)(images))
