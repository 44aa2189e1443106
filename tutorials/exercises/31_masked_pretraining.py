"""Lesson 31: masked pretraining. Patches are numbered row by row.

Replace each `raise NotImplementedError`, then run: vit check 31
"""

import torch


def noise_in_squares(coarse):
    """Noise that hides patches in squares of 2×2, so that the gaps are larger and harder to fill.

    `coarse` has one number for each square: (batch, rows, columns). Give it to each of the square's four patches,
    and return a row for each image, as the lesson's `choose` takes it: (batch, 4 * rows * columns).
    """
    raise NotImplementedError


def normalise_patches(patches):
    """The targets that worked best in the paper. `patches` and the result are (batch, patches, pixels).

    From each patch subtract its own mean, and divide by √(its own variance + 1e-6). Use the variance that
    `var` gives by default, which divides by one less than the number of pixels.
    """
    raise NotImplementedError


def pixels_read(is_visible, size, overlap):
    """How many hidden pixels of one image lie in the window of at least one visible patch.

    `is_visible` is (rows, columns) of True and False. A patch has size × size pixels, and its window reaches
    `overlap` pixels beyond each of its edges. For the lesson's drawing, the answer is 32.
    """
    raise NotImplementedError


def restore_order_bug(tokens, noise):
    """A bug hunt. One image's tokens, (patches, dim), are sorted by their noise, (patches,), least first.

    This should put them back in the image's order. It passed a test with two patches, but with more, the decoder
    finds most tokens in the wrong places. Mend it.
    """
    ranks = noise.argsort().argsort()
    restored = torch.empty_like(tokens)
    restored[ranks] = tokens
    return restored


def hidden_loss_bug(guesses, patches, is_hidden):
    """A bug hunt. This should give each image's mean squared error in its hidden patches: (batch,).

    `guesses` and `patches` are (batch, patches, pixels), and `is_hidden` is (batch, patches) of True and False.
    With it, even the mean digit, which looks at nothing, gets a lower loss when less is hidden. Mend it.
    """
    errors = (guesses - patches).square().mean(dim=2)
    return (errors * is_hidden).mean(dim=1)
