import copy

import pytest
import torch
from torch.testing import assert_close

import vit
from tests.helpers import assert_same_weights, scramble, small_vit
from vit.training.gradient_checkpointing import blocks_of, checkpointed
from vit.training.memory import bytes_per_image
from vit.variants import NAMED
from vit.variants.timm_backbone import TimmBackbone, TimmConfig

CHANCE = {"dropout": 0.2, "attention_dropout": 0.2, "drop_path": 0.3}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def step(model, images):
    """One backward pass. It returns how many bytes the forward pass kept for it."""
    kept = {}

    def note(x):
        kept[x.untyped_storage().data_ptr()] = x.untyped_storage().nbytes()
        return x.detach()

    torch.manual_seed(1)
    with torch.autograd.graph.saved_tensors_hooks(note, lambda x: x):
        outputs = model.train()(images)
    outputs.sin().sum().backward()
    return sum(kept.values())


def assert_same_step_in_less_memory(model, wrap=lambda model: model):
    images = torch.randn(4, model.config.channels, *model.config.image_shape, dtype=torch.float64)
    model = scramble(model).double()
    other = copy.deepcopy(model)
    assert step(wrap(checkpointed(other)), images) < step(model, images)
    gradients = [{name: x.grad for name, x in each.named_parameters()} for each in (model, other)]
    assert_close(*gradients)
    assert_close(other.state_dict(), model.state_dict())  # BatchNorm has counted the batch once.


@pytest.mark.parametrize(
    "name", [name if "local" in name else slow(name) for name in NAMED if "mini_32" in name]
)
def test_every_family_gets_the_same_gradients(name):
    assert_same_step_in_less_memory(vit.create(name, dropout=0.2, drop_path=0.3))


@pytest.mark.parametrize("wrap", [lambda model: model, vit.accelerate], ids=["plain", "accelerated"])
@pytest.mark.parametrize("changes", [{"merge": 3}, {"mlp": "depthwise"}], ids=str)
def test_merging_and_the_quicker_routes_get_the_same_gradients(changes, wrap):
    model = vit.create("vit_mini_32", patch_size=8, dim=16, depth=3, **CHANCE | changes)
    assert_same_step_in_less_memory(model, wrap)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet", "test_convnext", "hrnet_w18_small"])
def test_timms_models_get_the_same_gradients(name):
    assert_same_step_in_less_memory(TimmBackbone(TimmConfig(name, image_size=64)))


def test_the_blocks_of_stages_are_found_one_by_one():
    for name in ("swin_mini_32", "pit_mini_32", "coat_mini_32"):
        model = vit.create(name)
        assert sum(hasattr(block, "attn") for block in blocks_of(model)) == sum(model.config.depths)


def test_the_estimate_is_the_inputs_of_all_blocks_and_the_insides_of_one():
    def estimate(depth, checkpointing):
        return bytes_per_image(small_vit(depth=depth), torch.float32, checkpointing)

    one_input = 17 * 32 * 4
    assert estimate(12, True) - estimate(2, True) == 10 * one_input
    assert estimate(1, False) < estimate(12, True) < estimate(12, False) / 3


def test_a_run_may_take_it_up_when_it_resumes(class_folders, tmp_path, no_plots):
    data = class_folders(count=6)
    settings = {"model": "cnn", "epochs": 1, "device": "cpu"}
    for name, is_on in [("plain", False), ("checkpointed", True)]:
        vit.train(data, tmp_path / name, **settings)
        vit.train(data, tmp_path / name, resume=True, epochs=2, device="cpu", gradient_checkpointing=is_on)
    assert_same_weights(tmp_path / "plain", tmp_path / "checkpointed")
