"""The masks, the model and its loss."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

import vit
from tests.helpers import scramble
from tests.tasks.mae.tiny import small_mae
from vit.tasks.mae.config import MAEConfig
from vit.tasks.mae.masking import fixed_noise, from_patches, put, take, to_patches, visible_and_hidden
from vit.tasks.mae.objective import errors, scores
from vit.variants import skeleton


def test_a_patch_is_a_row_of_pixels_with_their_channels_together():
    images = torch.arange(16.0).view(1, 2, 2, 4)
    patches = to_patches(images, 2)
    assert patches.tolist() == [[[0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]]]
    assert torch.equal(from_patches(patches, 2, (1, 2)), images)


def test_the_lowest_noise_stays_visible():
    visible, hidden = visible_and_hidden(torch.tensor([[0.7, 0.1, 0.9, 0.4]]), 0.5)
    assert (visible.tolist(), hidden.tolist()) == ([[1, 3]], [[0, 2]])


@pytest.mark.parametrize("ratio, left", [(0.0, 4), (0.8, 0)])
def test_some_patches_must_be_visible_and_some_hidden(ratio, left):
    with pytest.raises(ValueError, match=f"leaves {left} of 4 patches visible"):
        visible_and_hidden(torch.rand(1, 4), ratio)


@settings(max_examples=15, deadline=None)
@given(
    seed=st.integers(0, 2**16),
    rows=st.integers(2, 5),
    columns=st.integers(2, 5),
    mask_ratio=st.floats(0.05, 0.75),
    training=st.booleans(),
    fast=st.booleans(),
)
@torch.no_grad()
def test_hidden_pixels_change_no_prediction(seed, rows, columns, mask_ratio, training, fast):
    torch.manual_seed(seed)
    model = scramble(small_mae(mask_ratio=mask_ratio, norm_pix_loss=bool(seed % 2))).train(training)
    model = vit.accelerate(model) if fast else model
    images, noise = torch.randn(2, 3, 2 * rows, 2 * columns), torch.rand(2, rows * columns)
    patches = to_patches(images, 2)

    def predicted_after_changing(places):
        changed = put(patches, places, 100 * torch.randn_like(take(patches, places)))
        return model(from_patches(changed, 2, (rows, columns)), noise)

    visible, hidden = visible_and_hidden(noise, mask_ratio)
    assert torch.equal(predicted_after_changing(hidden), model(images, noise))
    assert not torch.equal(predicted_after_changing(visible[:, :1]), model(images, noise))


def test_the_encoder_gets_visible_patches_and_the_pixel_head_hidden_ones():
    model = small_mae()
    tokens = []
    for layer in (model.blocks[0], model.decoder.blocks[-1].mlp, model.decoder.to_pixels):
        layer.register_forward_pre_hook(lambda _, inputs: tokens.append(inputs[0].shape[1]))
    model.reconstruct(torch.randn(2, 3, 8, 8), torch.rand(2, 16))
    assert tokens == [1 + 4, 12, 12]


@pytest.mark.parametrize("norm_pix_loss, expected", [(False, (1 + 1 + 9 + 9) / 4), (True, 3 / 4)])
def test_the_loss_of_painting_zeros(norm_pix_loss, expected):
    """The one visible patch is left out. Four normalised values have squares that add up to 3."""
    model = small_mae(image_size=4, channels=1, norm_pix_loss=norm_pix_loss)
    for weight in model.decoder.to_pixels.parameters():
        nn.init.zeros_(weight)
    images = torch.tensor([[1.0, 3]]).repeat(1, 1, 4, 2)
    images[..., :2, :2] = 50
    assert model.loss(images, torch.arange(4)[None]).item() == pytest.approx(expected, rel=1e-5)


def test_every_weight_learns():
    model = small_mae()
    model.loss(torch.randn(2, 3, 8, 8), torch.rand(2, 16)).sum().backward()
    assert all(weight.grad.any() for weight in model.parameters())


def test_the_papers_model_has_the_published_size():
    assert sum(weight.numel() for weight in skeleton(MAEConfig()).parameters()) == 111_907_840


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"patch_overlap": 1}, "cannot use patch_overlap"),
        ({"mlp": "depthwise"}, "cannot use mlp=depthwise"),
        ({"num_classes": 3}, "has no classes"),
        ({"decoder_heads": 3}, "3 decoder_heads"),
        ({"decoder_dim": 6}, "multiples of 4"),
        ({"mask_ratio": 1}, "mask_ratio must be"),
    ],
)
def test_a_wrong_config_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        small_mae(**changes)


def test_noise_of_another_shape_is_refused():
    with pytest.raises(ValueError, match="a number for each patch"):
        small_mae().reconstruct(torch.randn(2, 3, 8, 8), torch.rand(2, 9))


def test_the_fixed_mask_is_the_same_in_every_version():
    assert fixed_noise(torch.empty(2, 3, 4, 6), 2).tolist() == [[5, 2, 1, 3, 0, 4]] * 2


@torch.no_grad()
def test_a_score_does_not_depend_on_the_batch():
    model = scramble(small_mae())
    pixels = torch.randint(256, (5, 3, 8, 8))
    together = errors(model, model, {"pixels": pixels})
    alone = errors(model, model, {"pixels": pixels[3:4]})
    assert_close(alone, {name: rows[3:4] for name, rows in together.items()})


@torch.no_grad()
def test_the_baseline_is_the_visible_patches_mean_colour():
    model = small_mae()
    flat = torch.tensor([10, 200, 90]).view(1, 3, 1, 1).expand(1, 3, 8, 8)
    assert scores(errors(model, model, {"pixels": flat}))["explained"] is None
    striped = torch.tensor([0, 255]).repeat(1, 3, 8, 4)  # From -1 to 1, so grey is 1 away from each pixel.
    measured = errors(model, model, {"pixels": striped})
    assert scores(measured)["explained"] == pytest.approx(1 - measured["error"].item())
