"""int8: the rounding, the product, and whole models."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import vit
from tests.helpers import scramble, small_vit
from tests.pretend import pretend_card
from tests.variants.families import every_family
from vit.devices import CPU
from vit.speed import products
from vit.speed.products import Int8Product, quantize_tokens, quantize_weight

pytestmark = pytest.mark.skipif(not CPU.get("avx2"), reason="int8 needs AVX2")

sizes = st.integers(1, 70)
scales = st.sampled_from([0.0, 1e-30, 1e-3, 1.0, 1e4, 1e30])


@pytest.fixture
def narrow_layers_too(monkeypatch):
    monkeypatch.setattr("vit.speed.copies.NARROWEST", 16)


def distance(found, expected):
    return ((found - expected).norm() / expected.norm()).item()


@given(sizes, sizes, scales)
def test_a_token_is_off_by_half_a_step_at_most(tokens, width, scale):
    x = scale * torch.randn(tokens, width) * torch.rand(tokens, 1)
    as_bytes, steps = quantize_tokens(x)
    assert ((as_bytes.double() - 128) * steps - x).abs().le(0.501 * steps).all()
    assert (steps <= x.abs().amax(dim=1, keepdim=True) / 126 + 1e-37).all()


@given(sizes, sizes, scales, st.booleans())
def test_a_weight_is_off_by_half_a_step_at_most(outputs, inputs, scale, has_vnni):
    weight = scale * torch.randn(outputs, inputs)
    whole_numbers, steps = quantize_weight(weight, has_vnni)
    assert (whole_numbers.double() * steps[:, None] - weight).abs().le(0.501 * steps[:, None]).all()


@given(sizes, sizes, sizes, st.sampled_from([torch.randn, torch.ones, lambda *size: -torch.rand(size)]))
def test_the_product_of_the_bytes_is_exact(tokens, inputs, outputs, make):
    """Large inputs on large weights of one sign would overflow the 16 bits in which AVX2 adds pairs."""
    x, weight, bias = make(tokens, inputs), make(outputs, inputs), torch.randn(outputs)
    as_bytes, steps = quantize_tokens(x)
    whole_numbers, weight_steps = quantize_weight(weight, products.HAS_VNNI)
    exact = F.linear((as_bytes.double() - 128) * steps, whole_numbers.double() * weight_steps[:, None])
    assert_close(Int8Product(weight, bias)(x), (exact + bias).float(), rtol=1e-5, atol=1e-5)


def test_an_input_that_is_not_a_number_gives_no_number():
    x = torch.randn(3, 8)
    x[0, 0], x[1, 0] = torch.nan, torch.inf
    assert Int8Product(torch.randn(4, 8), None)(x).isfinite().any(dim=1).tolist() == [False, False, True]


@every_family
def test_every_family_comes_close_to_its_exact_answer(name, changes, narrow_layers_too):
    model = scramble(vit.create(name, **changes))
    images = torch.randn(2, model.config.channels, *model.config.image_shape)
    with torch.no_grad():
        expected = model(images)
    error = distance(vit.accelerate(model, precision="int8")(images), expected)
    # Rounding may make another pair of tokens the closest, and the CNN has no linear layer but its head.
    assert error < (0.2 if "merge" in changes else 0.05)
    assert error > 1e-4 or name == "cnn"


@pytest.mark.parametrize("merge", [0, 3])
def test_an_answer_does_not_depend_on_the_neighbours(merge, narrow_layers_too, monkeypatch):
    monkeypatch.setattr("vit.speed.layers.HIDDEN_AT_ONCE", 3000)
    fast = vit.accelerate(vit.merge_tokens(scramble(small_vit()), merge), precision="int8")
    images = torch.randn(4, 3, 16, 16)
    among_others = torch.cat([1000 * torch.randn(2, 3, 16, 16), images[:1], torch.zeros(1, 3, 16, 16)])
    assert_close(fast(among_others)[2], fast(images)[0])
    assert_close(fast(images[:1])[0], fast(images)[0])


def test_features_and_maps_are_served_too(narrow_layers_too):
    model = scramble(small_vit())
    fast = vit.accelerate(model, precision="int8")
    images = torch.randn(2, 3, 16, 16)
    assert 1e-4 < distance(fast.features(images), model.features(images)) < 0.05
    assert 1e-4 < distance(fast.feature_maps(images)[0], model.feature_maps(images)[0]) < 0.05


@pytest.mark.slow
def test_layers_inside_another_librarys_model_are_served(narrow_layers_too):
    timm = pytest.importorskip("timm")
    model = scramble(timm.create_model("test_vit", img_size=32, depth=2, num_classes=5))
    images = torch.randn(2, 3, 32, 32)
    assert 1e-4 < distance(vit.accelerate(model, precision="int8")(images), model(images)) < 0.05


def test_a_model_that_would_gain_nothing_says_so_and_stays_exact():
    model = scramble(small_vit())
    images = torch.randn(2, 3, 16, 16)
    with pytest.warns(UserWarning, match="no layer that int8 would speed up"):
        assert_close(vit.accelerate(model, precision="int8")(images), model(images))


def test_it_is_refused_where_it_would_be_slower(monkeypatch):
    with pretend_card("T4"), pytest.raises(ValueError, match="give --device cpu"):
        vit.accelerate(small_vit().cuda(), precision="int8")
    monkeypatch.setattr("vit.devices.CPU", {"neon": True})
    with pytest.raises(ValueError, match="AVX2"):
        vit.accelerate(small_vit(), precision="int8")
