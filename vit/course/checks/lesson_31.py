"""The checks of tutorials/exercises/31_masked_pretraining.py."""

import torch
import torch.nn.functional as F
from einops import repeat
from torch import Tensor, tensor

from vit.course.exercise import Exercise


def _patches() -> Tensor:
    """The first patch is flat, as the background of a digit is."""
    patches = torch.randn(2, 3, 4)
    patches[0, 0] = -1
    return patches


def _normalised(patches: Tensor, dim: int = 2, correction: int = 1, power: float = 0.5) -> Tensor:
    variance, mean = torch.var_mean(patches, dim=dim, correction=correction, keepdim=True)
    return (patches - mean) / (variance + 1e-6) ** power


def _grid(rows: int, columns: int, visible: list[int]) -> Tensor:
    return torch.isin(torch.arange(rows * columns), tensor(visible)).view(rows, columns)


def _pixels(is_visible: Tensor, size: int) -> Tensor:
    return repeat(is_visible.float(), "rows columns -> 1 (rows h) (columns w)", h=size, w=size)


def _all_read(is_visible: Tensor, size: int, overlap: int) -> Tensor:
    """A pixel is read if a visible one lies at most `overlap` rows and columns away."""
    return F.max_pool2d(_pixels(is_visible, size), 2 * overlap + 1, stride=1, padding=overlap).sum()


def _hidden_read(is_visible: Tensor, size: int, overlap: int) -> Tensor:
    return _all_read(is_visible, size, overlap) - _pixels(is_visible, size).sum()


def _without_windows_over_the_start(is_visible: Tensor, size: int, overlap: int) -> Tensor:
    """A slice from -1 is empty, so the patches of the first row and column read nothing."""
    inner = is_visible.clone()
    inner[0] = False
    inner[:, 0] = False
    return _all_read(inner, size, overlap) - _pixels(is_visible, size).sum()


def _hidden_errors(guesses: Tensor, patches: Tensor, is_hidden: Tensor) -> Tensor:
    """Each image's sum, over its hidden patches, of the patch's mean squared error."""
    return F.mse_loss(guesses, patches, reduction="none").mean(dim=2).where(is_hidden, 0).sum(dim=1)


EXERCISES = [
    Exercise(
        "31_masked_pretraining", "noise_in_squares",
        lambda: [(tensor([[[0.7, 0.1], [0.4, 0.9]]]),), (torch.rand(3, 2, 4),)],
        lambda coarse: repeat(coarse, "b rows columns -> b (rows 2 columns 2)"),
        {
            "This lays four copies of the whole grid side by side. Repeat each number where it stands.":
                lambda coarse: repeat(coarse, "b rows columns -> b (2 rows 2 columns)"),
            "Four numbers in a row are no square. Two of a square's patches lie in the next row of the grid.":
                lambda coarse: repeat(coarse, "b rows columns -> b (rows columns 4)"),
            "The grid is right. Now make it one row for each image.":
                lambda coarse: repeat(coarse, "b rows columns -> b (rows 2) (columns 2)"),
        },
    ),
    Exercise(
        "31_masked_pretraining", "normalise_patches",
        lambda: [(_patches(),), (0.001 * torch.randn(2, 5, 12),)],
        _normalised,
        {
            "Take each patch's mean and variance over its own pixels, which are the last axis.":
                lambda patches: _normalised(patches, dim=1),
            "Divide by the square root of the variance.": lambda patches: _normalised(patches, power=1),
            "This variance divides by the number of pixels, as LayerNorm's does. Here it is one less.":
                lambda patches: _normalised(patches, correction=0),
            "The 1e-6 goes under the square root.":
                lambda patches: (patches - patches.mean(2, keepdim=True)) / (patches.std(2, keepdim=True) + 1e-6),
        },
        if_not_finite="A flat patch has a variance of 0. That is what the 1e-6 is for.",
    ),
    Exercise(
        "31_masked_pretraining", "pixels_read",
        lambda: [
            (_grid(3, 3, [4]), 2, 1),
            (_grid(3, 5, [0, 1, 8, 14]), 4, 2),
            (_grid(4, 4, [2, 4, 10, 13]), 2, 1),
            (_grid(2, 2, [1]), 3, 0),
        ],
        _hidden_read,
        {
            "This counts the visible patches' own pixels too.": _all_read,
            "At the top and on the left, a window starts below 0, which a slice counts from the far edge.":
                _without_windows_over_the_start,
            "Windows may share pixels, or reach beyond the image. Mark the pixels that are read, and then count.":
                lambda is_visible, size, overlap: is_visible.sum() * ((size + 2 * overlap) ** 2 - size**2),
        },
    ),
    Exercise(
        "31_masked_pretraining", "restore_order_bug",
        lambda: [
            (tensor([[4.0], [2], [5], [0], [3], [1]]), tensor([0.7, 0.9, 0.4, 0.8, 0.1, 0.6])),
            (torch.randn(16, 3), torch.rand(16)),
        ],
        lambda tokens, noise: tokens[noise.argsort().argsort()],
        {"The tokens are still in the noise's order.": lambda tokens, noise: tokens},
        shipped=lambda tokens, noise: tokens[noise.argsort()],
    ),
    Exercise(
        "31_masked_pretraining", "hidden_loss_bug",
        lambda: [(torch.randn(2, 4, 3), torch.randn(2, 4, 3), _grid(2, 4, [0, 1, 3, 5, 6]))],
        lambda guesses, patches, is_hidden: _hidden_errors(guesses, patches, is_hidden) / is_hidden.sum(dim=1),
        {
            "This is the sum over the hidden patches, and their mean is wanted.": _hidden_errors,
            "Divide by each image's own number of hidden patches, and not by the whole batch's.":
                lambda guesses, patches, is_hidden: _hidden_errors(guesses, patches, is_hidden) / is_hidden.sum(),
        },
        shipped=lambda guesses, patches, is_hidden: _hidden_errors(guesses, patches, is_hidden) / patches.shape[1],
    ),
]  # fmt: skip
