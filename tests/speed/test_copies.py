"""`vit.accelerate` with a precision: inference only, from copies of the weights that are never out of date."""

import copy

import pytest
import torch
from torch.testing import assert_close

import vit
from tests.helpers import relative_error, scramble, small_vit
from vit.devices import CPU, choose_precision

pytestmark = pytest.mark.skipif(not CPU.get("avx2"), reason="the copies are oneDNN's, for x86")


@pytest.fixture(autouse=True)
def copies_everywhere(monkeypatch):
    monkeypatch.setattr("vit.speed.copies.NARROWEST", 16)
    monkeypatch.setattr("vit.speed.linear.PREFERS_ONEDNN", True)


@pytest.fixture
def images():
    return torch.randn(3, 3, 16, 16)


@pytest.mark.parametrize("changes", [{}, {"mlp": "depthwise"}, {"activation": "gelu_tanh"}], ids=str)
def test_packed_fp32_is_exact(changes, images):
    model = scramble(small_vit(**changes))
    assert_close(vit.accelerate(model, precision="fp32")(images), model(images))


@pytest.mark.filterwarnings("ignore:this processor has no")
def test_bf16_is_as_close_as_autocast_and_answers_in_fp32(images):
    model = scramble(small_vit())
    with torch.autocast("cpu", torch.bfloat16):
        theirs = model(images).float()
    ours = vit.accelerate(model, precision="bf16")(images)
    assert ours.dtype == torch.float32
    assert 1e-4 < relative_error(ours, model(images)) < 2 * relative_error(theirs, model(images))


def take_a_step(model):
    model(torch.randn(2, 3, 16, 16)).square().sum().backward()
    torch.optim.AdamW(model.parameters(), lr=0.1, fused=True).step()


CHANGES = {
    "a training step": take_a_step,
    "an edit through .data": lambda model: model.blocks[0].mlp.fc1.weight.data.mul_(2),
    "an edit of one row": torch.no_grad()(lambda model: model.blocks[0].mlp.fc1.weight[-1].add_(1)),
    "other weights": lambda model: model.load_state_dict(scramble(small_vit()).state_dict()),
    "assigned weights": lambda model: model.load_state_dict(scramble(small_vit()).state_dict(), assign=True),
}


@pytest.mark.parametrize("precision", ["fp32", "int8"])
@pytest.mark.parametrize("change", CHANGES)
def test_the_copies_are_made_again_when_the_weights_change(change, precision, images):
    model = scramble(small_vit())
    fast = vit.accelerate(model, precision=precision)
    fast(images)
    CHANGES[change](model)
    assert_close(fast(images), vit.accelerate(model, precision=precision)(images), rtol=0, atol=0)


def test_the_model_is_left_as_it_was_and_can_be_copied_and_saved(images, tmp_path):
    model = scramble(small_vit())
    before = model(images)
    fast = vit.accelerate(model, precision="int8")
    assert_close(fast(images), copy.deepcopy(fast)(images), rtol=0, atol=0)
    vit.save(fast, tmp_path)
    for same in (model, vit.load(tmp_path)):
        assert_close(same(images), before, rtol=0, atol=0)


def test_a_model_that_was_made_in_inference_mode_is_served(images):
    with torch.inference_mode():
        model = scramble(small_vit())
        assert_close(vit.accelerate(model, precision="fp32")(images), model(images))


def test_what_it_cannot_serve_is_refused(images):
    with pytest.raises(ValueError, match="inference only"):
        vit.accelerate(small_vit(), precision="int8")(images)
    with pytest.raises(ValueError, match=r"call model.float\(\)"):
        vit.accelerate(small_vit().bfloat16(), precision="int8")
    with pytest.raises(ValueError, match="cannot be compiled"):
        vit.accelerate(small_vit(), compile=True, precision="int8")
    with pytest.raises(ValueError, match="choose from auto, fp32, bf16, fp16, int8"):
        vit.accelerate(small_vit(), precision="int4")


@pytest.mark.filterwarnings("error")
def test_a_half_precision_that_would_be_emulated_is_not_taken_silently(monkeypatch):
    cpu = torch.device("cpu")
    monkeypatch.setattr("vit.devices.CPU", {"avx512_bf16": True})
    assert choose_precision("auto", cpu) == torch.float32
    assert choose_precision("bf16", cpu) == torch.bfloat16
    with pytest.warns(UserWarning, match="fp32 is faster than fp16"):
        assert choose_precision("fp16", cpu) == torch.float16
    with pytest.warns(UserWarning, match="fp32 is faster than fp16"):
        vit.accelerate(small_vit().half(), precision="auto")
