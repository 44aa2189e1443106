"""A model is saved and trained as it is, or refused before anything is written."""

import random
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import prune

import vit
from tests.helpers import scramble, small_vit
from vit.checkpoints.loadable import check_loadable, check_trainable
from vit.explain.costs import walk
from vit.model.block import Block
from vit.tasks.fuse.model import Fused
from vit.variants import NAMED

pytestmark = pytest.mark.usefixtures("own_variants", "no_plots")


@dataclass(frozen=True)
class OwnConfig(vit.ViTConfig):
    image_size: int = 16
    patch_size: int = 8
    dim: int = 8
    depth: int = 2
    heads: int = 2
    num_classes: int = 3


def variant(model_type, **arguments):
    vit.register("own", OwnConfig, model_type)
    return scramble(model_type(OwnConfig(), **arguments))


def keeping(make):
    """A variant whose `__init__` sets one attribute to what `make` returns."""

    class Keeping(vit.ViT):
        def __init__(self, config):
            super().__init__(config)
            self.kept = make()

    return variant(Keeping)


def edited(path, name, value):
    model = scramble(small_vit())
    setattr(model.get_submodule(path), name, value)
    return model


def hooked(hook):
    model = scramble(small_vit())
    model.blocks[0].register_forward_hook(hook)
    return model


def behind_a_fresh_head(model):
    nn.init.zeros_(model.head.weight)
    return model


def pruned():
    model = small_vit()
    prune.l1_unstructured(model.head, "weight", 0.5)
    return model


class Clipped(vit.ViT):
    floor = -1000.0

    def __init__(self, config, ceiling=1000.0):
        super().__init__(config)
        self.clip = lambda x: x.clamp(self.floor, ceiling)

    def features(self, images):
        return self.clip(super().features(images)) * getattr(self, "gain", 1)


def clipped_with(name, value):
    model = variant(Clipped)
    setattr(model, name, value)
    return model


class Shared(vit.ViT):
    def __init__(self, config):
        super().__init__(config, blocks=[Block(config)] * config.depth)


@pytest.mark.parametrize(
    "make, cause",
    [
        (lambda: keeping(lambda: [nn.Linear(2, 2)]), "kept holds a Linear.*nn.ModuleList"),
        (lambda: keeping(lambda: {"a": (nn.Parameter(torch.ones(2)),)}), "kept holds a Parameter"),
        (lambda: keeping(lambda: [torch.randn(2)]), "kept is .a tensor.*persistent buffer"),
        (lambda: keeping(lambda: random.sample(range(99), 9)), "kept is.*persistent buffer"),
        (lambda: keeping(lambda: np.random.permutation(99)), "kept is an array"),
        (lambda: edited("blocks.0.attn", "scale", 4), "blocks.0.attn.scale is 4, and its config gives 0.25"),
        (lambda: edited("blocks.1.attn", "heads", 8), "heads is 8"),
        (lambda: variant(Clipped, ceiling=500.0), "clip is"),
        (lambda: clipped_with("floor", -500.0), "floor is -500.0"),
        (lambda: clipped_with("gain", 2), "gain was set after"),
        (lambda: edited("blocks.0.mlp.act", "forward", torch.tanh), "act.forward has been replaced"),
        (lambda: edited("", "pool", lambda tokens: tokens.mean(dim=1)), "pool has been replaced"),
        (lambda: hooked(lambda layer, inputs, output: output + output.roll(1, 2)), "blocks.0 has a hook"),
        (lambda: behind_a_fresh_head(hooked(lambda layer, inputs, output: -output)), "blocks.0 has a hook"),
        (lambda: variant(Shared), "blocks.1.norm1.weight and blocks.0.norm1.weight are one tensor"),
        (lambda: edited("", "head", nn.Linear(32, 3)), "num_classes=3 to vit.load"),
        (pruned, "prune.remove"),
        (lambda: edited("blocks.0.mlp.fc1", "lora_A", nn.Linear(32, 2)), "Merge the LoRA"),
    ],
)
def test_what_would_load_as_another_model_is_neither_saved_nor_trained(make, cause, tmp_path):
    model = make()
    with pytest.raises(ValueError, match=cause) as refusal:
        vit.save(model, tmp_path / "out")
    assert "\n" not in str(refusal.value)
    with pytest.raises(ValueError, match=cause):
        vit.train("digits", tmp_path / "out", model=model)
    assert not (tmp_path / "out").exists()


def test_shared_weights_are_refused_by_name_too(class_folders, tmp_path):
    variant(Shared)
    with pytest.raises(ValueError, match="shared weights"):
        vit.train(class_folders(count=2), tmp_path / "out", model="own")
    assert not (tmp_path / "out").exists()


def with_a_gradient_hook():
    model = scramble(small_vit())
    model.cls_token.register_hook(torch.zeros_like)
    return model


def with_its_own_drop_path():
    config = small_vit().config
    return scramble(vit.ViT(config, blocks=[Block(config, 0.9), Block(config)]))


@pytest.mark.parametrize(
    "make, cause",
    [
        (lambda: edited("drop", "p", 0.3), "drop.p is 0.3"),
        (lambda: edited("blocks.0.attn", "dropout_p", 0.3), "dropout_p is 0.3"),
        (with_its_own_drop_path, "blocks.0.drop.0.p is 0.9"),
        (lambda: hooked(lambda layer, inputs, output: None), "blocks.0 has a hook"),
        (with_a_gradient_hook, "cls_token has a hook"),
    ],
)
def test_what_changes_only_training_is_saved_but_not_trained(make, cause, tmp_path):
    model, images = make(), torch.randn(2, 3, 16, 16)
    vit.save(model, tmp_path / "saved")
    assert torch.equal(vit.load(tmp_path / "saved")(images), model(images))
    with pytest.raises(ValueError, match=f"{cause}.*Trainer"):
        vit.train("digits", tmp_path / "run", model=model)
    assert not (tmp_path / "run").exists()


def test_trying_a_model_out_leaves_it_and_the_random_state_as_they_were(tmp_path):
    model = hooked(lambda layer, inputs, output: output.retain_grad()).train().requires_grad_(False)
    model.name, model.peft_config = "mine", {"default": object()}
    vit.set_backend(model, "reference")
    state = torch.get_rng_state()
    vit.save(model, tmp_path)
    assert torch.equal(torch.get_rng_state(), state)
    assert all(layer.training for layer in model.modules()) and model.blocks[0].attn.backend == "reference"
    assert not model.head._forward_pre_hooks and not model.cls_token.requires_grad


@pytest.mark.parametrize("name", [*(name for name in NAMED if name.endswith("_mini_32")), "cnn"])
def test_an_unedited_model_is_checked_without_being_run(name):
    model, calls = vit.create(name).bfloat16(), []
    vit.set_backend(model, "sdpa")
    with nn.modules.module.register_module_forward_hook(lambda layer, *_: calls.append(layer)):
        check_trainable(model)
    assert not calls


class LikeTimms(vit.ViT):
    """It reads values as it is built, keeps tensors that no checkpoint holds, and takes notes as it runs."""

    def __init__(self, config):
        rates = torch.linspace(0, 0.1, config.depth)
        super().__init__(config, blocks=[Block(config, rate.item()) for rate in rates])
        self.register_buffer("ramp", torch.linspace(1, 2, config.dim), persistent=False)
        self.order = torch.arange(config.dim).flip(0)
        self.taps = [self.blocks[0]]
        self.steps, self.last_batch = 0, None

    def features(self, images):
        self.steps += self.training
        self.last_batch = len(images)
        return super().features(images)[:, self.order] * self.ramp


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_variant_may_compute_as_it_is_built(dtype, tmp_path):
    model, images = variant(LikeTimms).to(dtype), torch.randn(3, 3, 16, 16, dtype=dtype)
    model.train()(images)
    states = torch.get_rng_state(), random.getstate(), np.random.get_state()[1]
    vit.save(model, tmp_path)
    assert torch.equal(vit.load(tmp_path)(images), model.eval()(images))
    assert torch.equal(torch.get_rng_state(), states[0]) and random.getstate() == states[1]
    assert (np.random.get_state()[1] == states[2]).all()
    assert walk(model.config)[-1].shape == (3,)


@pytest.mark.slow
def test_such_a_variant_is_trained(class_folders, tmp_path):
    vit.train(class_folders(), tmp_path / "run", model=variant(LikeTimms), epochs=2)
    assert vit.load(tmp_path / "run").blocks[1].drop[0].p == pytest.approx(0.1)


def test_such_a_variant_is_a_backbone(tmp_path):
    variant(LikeTimms)
    model = Fused.around(vit.create("own", num_classes=0), "image", (), ["a", "b"]).eval()
    vit.save(model, tmp_path)
    assert torch.equal(vit.load(tmp_path).backbone.ramp, model.backbone.ramp)


@dataclass(frozen=True)
class ConfigWithoutTuples(OwnConfig):
    taps: tuple = (0, 1)

    def __post_init__(self):
        pass


def test_a_config_that_json_would_change_is_refused():
    vit.register("own", ConfigWithoutTuples, Clipped)
    with pytest.raises(ValueError, match=r"taps would come back from JSON as \[0, 1\]"):
        check_loadable(vit.create("own"))
