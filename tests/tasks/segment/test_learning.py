"""The loss, the augmentation and the choice of scale."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from tests.tasks.segment.oracles import import_monai
from tests.tasks.segment.painters import HeldTruth
from vit.data.augment import Distortion
from vit.tasks.segment.legend import IGNORE, Legend
from vit.tasks.segment.tiles import resize_mask, tile_corners
from vit.tasks.segment.training.augment import CROPPING_DICE, DISTORTING_DICE, Crops, distort
from vit.tasks.segment.training.objective import segmentation_losses, soft_dice_loss
from vit.tasks.segment.training.scale import choose_scale
from vit.tasks.segment.training.tile_set import TileSet


def logits_and_masks():
    torch.manual_seed(0)
    return torch.randn(3, 4, 9, 7, requires_grad=True), torch.randint(4, (3, 9, 7), dtype=torch.uint8)


def test_cross_entropy_is_pytorchs_for_each_example():
    logits, masks = logits_and_masks()
    masks[0, :4] = IGNORE
    expected = [F.cross_entropy(x[None], y[None].long(), ignore_index=IGNORE) for x, y in zip(logits, masks)]
    assert_close(segmentation_losses(logits, masks, dice_weight=0), torch.stack(expected))


@pytest.mark.slow
def test_soft_dice_is_monais():
    logits, masks = logits_and_masks()
    truth = F.one_hot(masks.long()).permute(0, 3, 1, 2).float()
    theirs = import_monai().losses.DiceLoss(softmax=True, smooth_nr=1, smooth_dr=1)(logits, truth)
    assert_close(soft_dice_loss(logits.softmax(dim=1), truth).mean(), theirs)


def test_ignored_pixels_get_no_gradient_even_if_all_are():
    logits, masks = logits_and_masks()
    masks[0, :4] = IGNORE
    masks[1] = IGNORE
    losses = segmentation_losses(logits, masks)
    losses.sum().backward()
    assert losses[1] == 0
    assert torch.equal(logits.grad.abs().sum(dim=1) == 0, masks == IGNORE)


@given(st.integers(0, 1000))
def test_a_mask_follows_every_warp(seed):
    torch.manual_seed(seed)
    masks = 2 * resize_mask(torch.randint(3, (3, 4), dtype=torch.uint8), (24, 40))[None]
    pixels = 50 * masks[:, None].float()
    how = Distortion(warp=0.3, shift=0.2, flip=True)
    pixels, moved = distort(pixels, masks, torch.rand(1, DISTORTING_DICE), how)
    assert set(moved.unique().tolist()) <= {0, 2, 4, IGNORE}
    # The image is blended at the edges between classes, and nowhere else.
    is_unblended = F.max_pool2d(pixels, 3, 1, 1) + F.max_pool2d(-pixels, 3, 1, 1) < 0.01
    is_compared = is_unblended[:, 0] & (moved != IGNORE)
    assert is_compared.any()
    assert_close(pixels[:, 0][is_compared], 50 * moved[is_compared].float())


def test_what_comes_from_outside_the_image_is_ignored():
    dice = torch.full((1, DISTORTING_DICE), 0.5)
    dice[0, 4] = 1
    masks = torch.zeros(1, 8, 8, dtype=torch.uint8)
    _, moved = distort(torch.zeros(1, 3, 8, 8), masks, dice, Distortion(shift=0.25))
    assert moved[0].tolist() == [[0] * 6 + [IGNORE] * 2] * 8


@given(st.integers(0, 1000), st.sampled_from([(24, 24), (24, 48)]), st.sampled_from([0, 5, 16, 100]))
def test_a_crop_shows_the_same_place_in_every_layer(seed, size, side):
    torch.manual_seed(seed)
    pixels = torch.rand(3, 1, *size)
    layers = [pixels, pixels + 1, F.avg_pool2d(pixels, 2), F.avg_pool2d(pixels, 8)]
    first, second, *maps = (layer.permute(0, 2, 3, 1).contiguous() for layer in layers)
    chosen = torch.tensor([2, 0, 2])
    crop, mask, fine, coarse = Crops(TileSet(first, second, tuple(maps)), side)(
        chosen, torch.rand(3, CROPPING_DICE)
    )
    assert_close([mask, fine, coarse], [crop + 1, F.avg_pool2d(crop, 2), F.avg_pool2d(crop, 8)])
    assert all(torch.isin(own, pixels[tile]).all() for own, tile in zip(crop, chosen))


def test_crops_take_all_eight_turns_and_reach_the_corners():
    torch.manual_seed(0)
    places = torch.arange(36).view(1, 6, 6, 1)
    chosen = torch.zeros(4000, dtype=torch.long)
    crops, _ = Crops(TileSet(places, places), 2)(chosen, torch.rand(4000, CROPPING_DICE))
    crops = crops.flatten(1)
    assert len((crops - crops.amin(dim=1, keepdim=True)).unique(dim=0)) == 8
    seen = crops.flatten().bincount()
    assert seen.min() > seen.float().mean() / 2


@given(st.integers(8, 70), st.integers(8, 70))
def test_tiles_cover_every_pixel(height, width):
    covered = np.zeros((height, width), bool)
    for top, left in tile_corners((height, width), (8, 8)):
        assert top + 8 <= height and left + 8 <= width
        covered[top : top + 8, left : left + 8] = True
    assert covered.all()


def test_a_mask_is_resized_about_its_centre():
    mask = torch.arange(9, dtype=torch.uint8)[None]
    assert resize_mask(mask, (1, 3)).tolist() == [[1, 4, 7]]


def scale_for(mask):
    truth = HeldTruth(("background", "thing"), Legend("grey", (0, 1)), mask.shape, mask)
    return choose_scale([truth], (32, 32))


def test_ignored_pixels_have_no_say_in_the_scale():
    mask = np.zeros((512, 512), np.uint8)
    mask[96:400, 96:400] = 1
    mask[::37] = IGNORE
    assert scale_for(mask) == 1 / 16


def test_large_things_are_shrunk_and_thin_ones_are_not():
    mask = np.zeros((512, 512), np.uint8)
    assert scale_for(mask) == 1 / 16
    mask[::37] = 1
    assert scale_for(mask) == 1
    mask[100:400, 100:400] = 1
    assert scale_for(mask) < 1 / 2
