import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import vit
from tests.tasks.segment.decoding import decoder_and_inputs, size_of
from vit.tasks.segment.models.encoder_decoder import EncoderDecoder, EncoderDecoderConfig

NAMES = ["setr-naive", "setr-pup", "setr-mla", "linear", "mask"]


@given(
    name=st.sampled_from(NAMES),
    strides=st.sampled_from([(8,) * 4, (14,) * 12, (16,), (4, 8, 16, 32), (2, 4)]),
    shape=st.tuples(st.integers(8, 70), st.integers(8, 70)),
)
def test_any_maps_give_logits_that_depend_on_every_weight(name, strides, shape):
    decoder, maps, images = decoder_and_inputs(name, strides, shape)
    logits = decoder(maps, images)
    assert logits.shape[:2] == (2, 3)
    logits.square().sum().backward()
    assert all(weight.grad.isfinite().all() for weight in decoder.parameters())


@pytest.mark.parametrize(
    ("name", "stride", "side"),
    [("setr-naive", 16, 4), ("linear", 16, 4), ("mask", 16, 4), ("setr-mla", 16, 16), ("setr-mla", 8, 16)]
    + [("setr-pup", stride, 32) for stride in (8, 16, 32)],
)
def test_each_decoder_works_at_its_own_resolution(name, stride, side):
    decoder, maps, images = decoder_and_inputs(name, (stride,) * 4, (64, 128))
    assert decoder(maps, images).shape[2:] == (side, 2 * side)


@pytest.mark.parametrize(
    ("name", "is_local"), [("linear", True), ("setr-naive", True), ("setr-pup", False), ("mask", False)]
)
def test_whether_a_patch_is_classified_alone(name, is_local):
    decoder, maps, images = decoder_and_inputs(name, (16,), (32, 32))
    tokens = maps[0].requires_grad_()
    decoder.eval()(maps, images)[0, 0, 0, 0].backward()
    assert (tokens.grad[0].abs().sum(dim=0) > 0).sum() == (1 if is_local else 4)


def test_mla_adds_the_deeper_levels_to_the_shallower():
    decoder, maps, images = decoder_and_inputs("setr-mla", (16,) * 4, (32, 32))
    results = []
    decoder.streams[2].register_forward_pre_hook(lambda _, inputs: results.append(inputs[0]))
    decoder([level.requires_grad_() for level in maps], images)
    gradients = torch.autograd.grad(results[0].sum(), maps, allow_unused=True)
    assert [gradient is not None for gradient in gradients] == [False, False, True, True]


def test_each_class_token_draws_its_own_mask():
    decoder, maps, images = decoder_and_inputs("mask", (16,), (32, 48))
    before = decoder(maps, images)
    decoder.class_tokens.data = decoder.class_tokens.data.flip(1)
    torch.testing.assert_close(decoder(maps, images), before.flip(1), atol=1e-4, rtol=0)


def test_the_mask_transformer_learns_two_classes_and_can_be_unsure():
    decoder, maps, images = decoder_and_inputs("mask", (8,), (64, 64), classes=2)
    truth = (maps[0][:, 0] > 0.5).long()
    optimizer = torch.optim.Adam(decoder.parameters(), 1e-2)
    first = decoder(maps, images).softmax(dim=1)[:, 1]
    for _ in range(40):
        optimizer.zero_grad()
        loss = F.cross_entropy(decoder(maps, images), truth)
        loss.backward()
        optimizer.step()
    # With a LayerNorm across two classes, every first answer would be 0.12 or 0.88, at a loss of 0.127 or more.
    assert len(first.round(decimals=1).unique()) > 2
    assert loss < 0.03


@pytest.mark.parametrize(
    ("name", "millions"),
    [
        ("setr_naive_large", 304.5),
        ("setr_pup_large", 308.3),
        ("setr_mla_large", 309.4),
        ("segmenter_tiny", 6.7),
        ("segmenter_small", 26.0),
        ("segmenter_base", 102.5),
        ("segmenter_large", 332.6),
    ],
)
def test_sizes_are_those_in_the_manual_and_near_the_published(name, millions):
    published = {"naive": 306, "pup": 318, "mla": 311, "tiny": 7, "small": 27, "base": 106, "large": 334}
    size = size_of(name) / 1e6
    assert round(size, 1) == millions
    assert size == pytest.approx(published[name.split("_")[1]], rel=0.05)


@pytest.mark.parametrize("name", NAMES)
def test_a_model_with_patches_of_14_is_saved_and_loaded(name, tmp_path):
    backbone = vit.ViTConfig(image_size=28, patch_size=14, dim=8, depth=2, heads=1, num_classes=0)
    config = EncoderDecoderConfig(family="vit", backbone=backbone, decoder=name, width=8, image_size=28)
    model, images = EncoderDecoder(config).eval(), torch.randn(1, 3, 28, 42)
    vit.save(model, tmp_path)
    assert model(images).shape == (1, 2, 28, 42)
    assert torch.equal(vit.load(tmp_path)(images), model(images))
