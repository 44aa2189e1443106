import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

import vit
from tests.tasks.segment.decoding import decoder_and_inputs, size_of
from vit.tasks.segment.models.hybrid import Hybrid, HybridConfig, StandardisedConv
from vit.tasks.segment.models.swin_unet import PatchExpansion
from vit.variants.swin import Swin, SwinConfig


@pytest.mark.parametrize(("name", "size"), [("transunet_base", 105_277_081), ("swin_unet_tiny", 27_168_900)])
def test_sizes_are_those_of_the_authors_code(name, size):
    assert size_of(name) == size


@given(
    name=st.sampled_from(["transunet", "swin-unet"]),
    strides=st.sampled_from([(2, 4, 8, 16, 32), (4, 8), (4, 4, 8, 8, 16), (7, 14)]),
    shape=st.tuples(st.integers(8, 50), st.integers(8, 50)),
)
@torch.no_grad()
def test_any_pyramid_gives_logits_within_a_stride_of_the_images_size(name, strides, shape):
    decoder, maps, images = decoder_and_inputs(name, strides, shape)
    logits = decoder(maps, images)
    assert logits.shape[:2] == (2, 3)
    assert all(side <= found < side + 16 for side, found in zip(shape, logits.shape[2:]))


def test_the_hybrid_has_the_maps_that_it_declares():
    sizes = {"dim": 8, "depth": 1, "heads": 1, "resnet_width": 2, "resnet_depths": (2, 1, 1)}
    model = Hybrid(HybridConfig(image_size=32, **sizes))
    images = torch.randn(1, 3, 32, 48)
    maps = model.feature_maps(images, at=range(4))
    assert [size.stride for size in model.map_sizes] == [2, 4, 8, 16]
    assert [x.shape[1:] for x in maps] == [
        (dim, 32 // stride, 48 // stride) for dim, stride in model.map_sizes
    ]
    assert_close(model.features(images), maps[-1].mean(dim=(2, 3)))


def test_a_standardised_filter_ignores_the_scale_and_the_mean_of_its_weights():
    conv = StandardisedConv(3, 4, 3, bias=False)
    images = torch.randn(1, 3, 5, 5)
    with torch.no_grad():
        before = conv(images)
        conv.weight.mul_(3).add_(1)
        assert_close(conv(images), before, rtol=1e-3, atol=1e-3)


def test_on_a_plain_vit_transunet_reads_the_last_map_alone():
    decoder, maps, images = decoder_and_inputs("transunet", (16,) * 4, (32, 48))
    assert len(maps) == 1
    assert decoder(maps, images).shape == (2, 3, 32, 48)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "strides", "sees_detail"),
    [("transunet", (16,), False), ("transunet", (2, 16), True), ("unetr", (16,) * 4, True)],
)
def test_skips_carry_detail_that_the_tokens_lack(name, strides, sees_detail):
    """The mask is new noise at every step, in squares of 2×2 pixels. Each map is its mean over a stride."""
    decoder, maps, _ = decoder_and_inputs(name, strides, (32, 32), classes=2)
    optimizer = torch.optim.Adam(decoder.parameters(), 1e-2)
    for _ in range(40):
        images = F.interpolate(torch.randn(2, 1, 16, 16).sign(), scale_factor=2)
        maps = [F.adaptive_avg_pool2d(images, x.shape[2:]).expand_as(x) for x in maps]
        truth = (images[:, 0] > 0).long()
        logits = decoder(maps, images.expand(-1, 3, -1, -1))
        optimizer.zero_grad()
        F.cross_entropy(logits, truth).backward()
        optimizer.step()
    accuracy = (logits.argmax(dim=1) == truth).float().mean()
    assert accuracy > 0.9 if sees_detail else accuracy < 0.65


def test_expansion_puts_tokens_back_where_merging_found_them():
    swin = Swin(SwinConfig(dims=(3, 12), depths=(1, 1), heads=(1, 1)))
    expand = PatchExpansion(12, 3, factor=2)
    swin.merges[0] = expand.widen = expand.norm = nn.Identity()
    tokens = torch.randn(2, 4, 6, 3)
    merged, grid = swin.merge(0, tokens.flatten(1, 2), (4, 6))
    assert torch.equal(expand(merged.unflatten(1, grid)), tokens)


def test_swin_unet_refuses_a_plain_vit():
    with pytest.raises(ValueError, match=r"swin-unet needs a pyramid .* strides are: 16\."):
        vit.create("skips_mini", decoder="swin-unet")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"patch_size": 8}, "stride is 16"),
        ({"resnet_width": 3}, "even"),
        ({"resnet_depths": (1,)}, "3 whole"),
    ],
)
def test_a_hybrid_that_cannot_be_built_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        HybridConfig(**changes)
