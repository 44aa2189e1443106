"""The exercises of lessons 13 to 15."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, randn, tensor

from vit.course.exercise import Exercise
from vit.tasks.classify.distillation import soft_loss
from vit.variants.positions import places, rotate

FAMILY, SAVINGS, TABLES = "13_family", "14_positions_and_savings", "15_images_and_tables"


def _windows(x: Tensor, size: int) -> Tensor:
    return x.unfold(1, size, size).unfold(2, size, size).flatten(4).flatten(0, 2).mT


def _factorised(q: Tensor, k: Tensor, v: Tensor, axis: int = 0) -> Tensor:
    return (q @ k.softmax(axis).T) @ v / q.shape[1] ** 0.5


def _relative_index(y: Tensor, x: Tensor, side: int, stride: int | None = None) -> Tensor:
    number = y * (stride or 2 * side - 1) + x
    return number[:, None] - number + number.max()


def _units(fc1: Tensor, fc2: Tensor, kept: Tensor) -> tuple[Tensor, Tensor]:
    return fc1.index_select(0, kept), fc2.index_select(1, kept)


def _standardised(rows: Tensor, by: Tensor) -> Tensor:
    return F.batch_norm(rows, by.mean(dim=0), by.var(dim=0))


def _metablock(features: Tensor, scale: Tensor, shift: Tensor, group_of: Tensor) -> Tensor:
    return ((features * scale[:, group_of]).tanh() + shift[:, group_of]).sigmoid()


def _balanced(predicted: Tensor, labels: Tensor) -> Tensor:
    return (labels.bincount((predicted == labels).float()) / labels.bincount()).mean()


def _shared(patients: Tensor, these: Tensor) -> Tensor:
    return (patients[these, None] == patients[~these]).any(dim=1).float().mean()


EXERCISES = [
    Exercise(
        FAMILY, "distillation_loss", lambda: [(randn(3, 5), 2 * randn(3, 5), 3.0)], soft_loss,
        {
            "The student and the teacher are swapped: p is the teacher's.": lambda s, t, tau: soft_loss(t, s, tau),
            "The factor τ² is missing.": lambda s, t, tau: soft_loss(s, t, tau) / tau**2,
        },
    ),
    Exercise(
        FAMILY, "windows", lambda: [(randn(2, 4, 6, 3), 2)], _windows,
        {"A reshape alone cuts strips, not squares.": lambda x, size: x.reshape(-1, size**2, x.shape[3])},
    ),
    Exercise(
        FAMILY, "factorised_attention", lambda: [tuple(randn(3, 7, 4))], _factorised,
        {"The softmax runs over the wrong axis: it goes down the tokens.": partial(_factorised, axis=1)},
    ),
    Exercise(
        FAMILY, "mix_heads", lambda: [(randn(3, 4, 5), randn(3, 3))],
        lambda maps, weight: F.conv2d(maps, weight[..., None, None]),
        {"The weight is transposed: its rows are the new maps.": lambda maps, w: F.conv2d(maps, w.T[..., None, None])},
    ),
    Exercise(
        SAVINGS, "relative_index", lambda: [(*places((3, 3), torch.device("cpu")), 3)], _relative_index,
        {
            "Δ is key − query here. It is query − key.": lambda y, x, side: _relative_index(y, x, side).T,
            "Δx has 2·side − 1 values, so a step in Δy must skip that many rows.": (
                lambda y, x, side: _relative_index(y, x, side, stride=side)
            ),
        },
    ),
    Exercise(
        SAVINGS, "rotate", lambda: [(randn(5, 6), randn(5, 3))], rotate,
        {"This turns clockwise: the signs of the sines are swapped.": lambda vectors, angles: rotate(vectors, -angles)},
    ),
    Exercise(
        SAVINGS, "merge_two", lambda: [(randn(4), 3.0, randn(4), 1.0)],
        lambda a, m, b, n: (a.lerp(b, n / (m + n)), m + n),
        {"The mean must be weighted by size.": lambda a, m, b, n: ((a + b) / 2, m + n)},
    ),
    Exercise(
        SAVINGS, "cut_units", lambda: [(randn(5, 3), randn(3, 5), tensor([0.5, 0.1, 0.7, 0.2, 0.9]), 3)],
        lambda fc1, fc2, *_: _units(fc1, fc2, tensor([0, 2, 4])),
        {"The units are in order of score: sort their indices.": lambda a, b, *_: _units(a, b, tensor([4, 2, 0]))},
    ),
    Exercise(
        TABLES, "standardise", lambda: [(9 * randn(8, 3), 9 * randn(4, 3) + 5)],
        lambda train, rows: _standardised(rows, train),
        {
            "That is a leak: the held-out rows gave their own mean.": lambda train, rows: _standardised(rows, rows),
            "That is a leak: the held-out rows are in the mean.": lambda a, b: _standardised(b, torch.cat([a, b])),
        },
    ),
    Exercise(
        TABLES, "metablock", lambda: [(randn(2, 96), randn(2, 3), randn(2, 3))],
        lambda f, a, b: _metablock(f, a, b, torch.arange(96) // 32),
        {"A group is 32 neighbours, side by side.": lambda f, a, b: _metablock(f, a, b, torch.arange(96) % 3)},
    ),
    Exercise(
        TABLES, "balanced_accuracy", lambda: [tuple(tensor([[0, 0, 0, 0, 1, 0, 2], [0, 0, 0, 0, 1, 1, 1]]))],
        _balanced,
        {"This is plain accuracy, in which a common class counts for more.": lambda a, b: (a == b).float().mean()},
    ),
    Exercise(
        TABLES, "leaked_share", lambda: [(tensor([1, 1, 1, 2, 3, 4, 5]), tensor([1, 0, 0, 0, 1, 1, 1]).bool())],
        _shared,
        {"This is the share of the training rows. Count the held-out ones.": lambda ids, mask: _shared(ids, ~mask)},
    ),
]  # fmt: skip
