import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from vit.data.augment import DICE, Augmentation, augment

EVERYTHING = Augmentation(warp=0.2, shift=0.1, flip=True, light=0.3, mixup=0.4, cutmix=0.4)


@given(st.integers(1, 9), st.integers(1, 12), st.integers(1, 12), st.floats(0, 1))
def test_mixed_labels_match_the_mixed_pixels(batch, height, width, mixup):
    shades = torch.rand(batch) * 255
    pixels = shades.view(-1, 1, 1, 1).expand(-1, 3, height, width)
    mixed, targets = augment(
        pixels, torch.eye(batch), torch.rand(batch, DICE), Augmentation(mixup=mixup, cutmix=1 - mixup)
    )
    assert_close(targets.sum(dim=1), torch.ones(batch))
    assert_close(mixed.mean(dim=(1, 2, 3)), targets @ shades, rtol=1e-4, atol=1e-3)


def test_cutmix_pastes_and_mixup_blends():
    pixels, dice = torch.tensor([0.0, 200]).view(2, 1, 1, 1).expand(2, 1, 8, 8), torch.full((2, DICE), 0.25)
    assert augment(pixels, torch.eye(2), dice, Augmentation(mixup=1))[0][0].unique().tolist() == [50]
    pasted = augment(pixels, torch.eye(2), dice, Augmentation(cutmix=1))[0][0, 0]
    assert (pasted[:4, :4] == 200).all() and pasted.sum() == 200 * 16


def test_a_batch_gives_the_same_whole_or_in_pieces():
    batch = torch.rand(7, 3, 6, 9) * 255, torch.eye(7), torch.rand(7, DICE)
    pieces = [augment(*(x[piece] for x in batch), EVERYTHING) for piece in (slice(0, 4), slice(4, 7))]
    assert_close([torch.cat(parts) for parts in zip(*pieces)], list(augment(*batch, EVERYTHING)))


def test_flips_and_shifts_move_pixels_as_stated():
    pixels, dice = torch.rand(1, 1, 4, 8) * 255, torch.full((1, DICE), 0.5)
    dice[0, 4], dice[0, 6] = 1, 0  # as far as it goes along x; mirrored
    assert_close(augment(pixels, torch.eye(1), dice, Augmentation(flip=True))[0], pixels.flip(-1))
    assert_close(augment(pixels, torch.eye(1), dice, Augmentation(shift=0.25))[0][..., :6], pixels[..., 2:])
    assert augment(pixels, torch.eye(1), dice, Augmentation())[0] is pixels
