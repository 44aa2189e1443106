"""Each family that timm has, at full size and with every weight random, through a checkpoint on disk."""

import pytest
import torch

import vit
from tests.helpers import relative_error, scramble
from vit.variants import NAMED, named_config, skeleton

timm = pytest.importorskip("timm")
save_for_hf = pytest.importorskip("timm.models._hub").save_for_hf

COUNTS = {
    "deit_tiny_distilled_patch16_224": 5_910_800,
    "cait_xxs24_384": 12_029_224,
    "crossvit_15_dagger_408": 28_500_080,
    "pit_s_distilled_224": 24_039_056,
    "coat_lite_small": 19_838_504,
    "coat_tiny": 5_498_540,
    "swin_tiny_patch4_window7_224": 28_288_354,
}


def count(model):
    return sum(parameter.numel() for parameter in model.parameters())


def assert_same_function(ours, theirs, images):
    results = []
    for model in (ours, theirs):
        leaf = images.clone().requires_grad_()
        out = model.requires_grad_(False)(leaf)
        results.append(
            [out, *torch.autograd.grad(out, leaf, torch.linspace(-1, 1, out.shape[1]).expand_as(out))]
        )
    assert max(map(relative_error, *results)) < 1e-4


def pair(folder, name, **arguments):
    theirs = scramble(timm.create_model(name, **arguments))
    save_for_hf(theirs, folder, model_args=arguments, safe_serialization=True)
    return vit.load(folder), theirs


@pytest.mark.slow
@pytest.mark.parametrize("name", COUNTS)
def test_outputs_and_input_gradients(name, tmp_path):
    ours, theirs = pair(tmp_path, name)
    assert count(ours) == COUNTS[name]
    assert_same_function(ours, theirs, torch.randn(1, 3, *ours.preprocessing.size))


@pytest.mark.parametrize(
    "name, arguments",
    [
        ("deit_tiny_distilled_patch16_224", {"img_size": (32, 64), "depth": 2, "num_classes": 3}),
        ("cait_xxs24_224", {"img_size": (32, 64), "depth": 2, "in_chans": 1}),
        ("crossvit_9_240", {"num_classes": 0}),
        ("pit_ti_224", {"img_size": (64, 96), "num_classes": 3}),
        ("coat_lite_tiny", {"img_size": (64, 96)}),
        ("swin_tiny_patch4_window7_224", {"img_size": (64, 128), "window_size": 4, "depths": (2, 2, 2, 2)}),
    ],
)
def test_other_sizes_and_oblong_images(name, arguments, tmp_path):
    ours, theirs = pair(tmp_path, name, **arguments)
    assert_same_function(ours, theirs, torch.randn(2, ours.config.channels, *ours.config.image_shape))


@pytest.mark.parametrize("size", [(100, 76), (36, 140)], ids=str)
def test_swin_pads_its_windows_and_merges_as_timm_does(size, tmp_path):
    arguments = {"img_size": size, "window_size": 4, "depths": (2, 2, 2, 2), "num_classes": 3}
    ours, theirs = pair(tmp_path, "swin_tiny_patch4_window7_224", **arguments)
    images = torch.randn(1, 3, *size)
    assert_same_function(ours, theirs, images)
    expected = theirs.forward_intermediates(images, norm=True, intermediates_only=True)
    assert max(map(relative_error, ours.feature_maps(images, at=range(4)), expected)) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(filter(timm.is_model, NAMED)))
def test_every_name_that_timm_knows_has_its_size(name):
    with torch.device("meta"):
        theirs = timm.create_model(name)
    assert count(skeleton(named_config(name))) == count(theirs)
    assert named_config(name).image_shape == theirs.pretrained_cfg["input_size"][1:]


@pytest.mark.slow
@pytest.mark.parametrize("size", [(100, 132), (64, 64)])
def test_swin_keeps_its_windows_on_a_small_image_and_only_stops_shifting_them(size, tmp_path):
    name, depths = "swin_tiny_patch4_window7_224", (2, 2, 2, 2)
    ours, weights = pair(tmp_path, name, depths=depths)
    theirs = timm.create_model(name, depths=depths, strict_img_size=False).eval()
    theirs.load_state_dict(weights.state_dict())
    for index, stage in enumerate(theirs.layers):
        window_in_pixels = 7 * 4 * 2**index
        stage.blocks[1].shift_size = tuple(3 if side > window_in_pixels else 0 for side in size)
    assert_same_function(ours, theirs, torch.randn(1, 3, *size))
