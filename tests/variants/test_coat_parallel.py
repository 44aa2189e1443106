"""CoaT's parallel blocks. What every family must do is tested on the small preset, in test_every_family.py."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import vit
from tests.helpers import relative_error, scramble
from vit.checkpoints.timm_names import ParallelCoaTLayout
from vit.variants.coat_parallel import ParallelCoaT, exchange

GRIDS = st.lists(st.tuples(st.integers(1, 6), st.integers(1, 6)), min_size=1, max_size=3)


def test_an_exchange_worked_by_hand():
    fine = torch.tensor([10.0, 1, 2, 3, 6])[None, :, None]  # a class token, and 2×2 patches whose mean is 3
    coarse = torch.tensor([20.0, 100])[None, :, None]
    fine, coarse = exchange([fine, coarse], [(2, 2), (1, 1)])
    assert fine.flatten().tolist() == [30, 101, 102, 103, 106]
    assert coarse.flatten().tolist() == [30, 103]


@given(GRIDS)
def test_every_scale_hears_every_other_once(grids):
    results = [
        torch.full((1, 1 + rows * columns, 2), 2.0**index) for index, (rows, columns) in enumerate(grids)
    ]
    for before, after in zip(results, exchange(results, grids), strict=True):
        assert_close(after, torch.full_like(before, 2.0 ** len(grids) - 1))


@pytest.mark.parametrize("pool_patches", [False, True])
def test_every_weight_gets_a_gradient_as_several_processes_need(pool_patches):
    model = vit.create("coat_parallel_mini_32", pool_patches=pool_patches)
    model(torch.randn(2, 3, 16, 16)).square().sum().backward()
    assert [name for name, x in model.named_parameters() if x.grad is None or not x.grad.any()] == []


@pytest.mark.parametrize(
    "changes, cause",
    [
        ({"dims": (152, 152, 152, 216)}, "dims .* must be equal in the last 3 stages"),
        ({"mlp_ratios": (8, 8, 4, 4)}, "mlp_ratios .* share an MLP"),
        ({"parallel_depth": 0}, "parallel_depth"),
    ],
)
def test_sizes_that_cannot_be_built_are_named(changes, cause):
    with pytest.raises(ValueError, match=cause):
        vit.create("coat_tiny", **changes)


def test_images_that_a_later_stage_cannot_halve_are_named_by_their_own_size():
    with pytest.raises(ValueError, match=r"36×32 are not a multiple .* 8"):
        vit.create("coat_parallel_mini_32")(torch.zeros(1, 3, 36, 32))


@pytest.mark.slow
@pytest.mark.parametrize("pooling", ["token", "avg"])
def test_maps_features_and_every_weights_gradient_are_timms(pooling, tmp_path):
    timm = pytest.importorskip("timm")
    arguments = {"img_size": (64, 96), "embed_dims": (16, 24, 24, 24), "parallel_depth": 2}
    arguments |= {"num_classes": 3, "global_pool": pooling, "num_heads": 8, "attn_drop_rate": 0.1}
    theirs = scramble(timm.create_model("coat_tiny", **arguments))
    timm.models._hub.save_for_hf(theirs, tmp_path, model_args=arguments, safe_serialization=True)
    ours, images = vit.load(tmp_path), torch.randn(2, 3, 64, 96)
    assert type(ours) is ParallelCoaT

    maps = theirs.forward_intermediates(images, norm=True, intermediates_only=True)
    assert max(map(relative_error, ours.feature_maps(images, at=range(4)), maps)) < 1e-4
    features = theirs.forward_head(theirs.forward_features(images), pre_logits=True)
    assert relative_error(ours.features(images), features) < 1e-4

    for model in (ours, theirs):
        model(images).square().sum().backward()
    found = ParallelCoaTLayout(ours.config).to_theirs({name: x.grad for name, x in ours.named_parameters()})
    expected = {name: x.grad for name, x in theirs.named_parameters(remove_duplicate=False)}
    assert found.keys() == expected.keys()
    assert max(relative_error(found[name], expected[name]) for name in expected) < 1e-4
