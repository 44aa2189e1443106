"""The checks of tutorials/exercises/30_point_clouds.py."""

from collections.abc import Callable

import torch
from torch import Tensor, tensor

from vit.course.exercise import Exercise
from vit.tasks.points.sampling import farthest_points


def _on_a_line(*places: float) -> Tensor:
    return tensor([[place, 0.0, 0.0] for place in places])


def _gaps(first: Tensor, second: Tensor) -> Tensor:
    """From each point of the first cloud to the nearest of the second."""
    return torch.cdist(first, second).amin(dim=1)


def _both_ways(summary: Callable[[Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda first, second: summary(_gaps(first, second)) + summary(_gaps(second, first))


_chamfer = _both_ways(lambda gaps: gaps.square().mean())


def _mixed(weights: Tensor, values: Tensor) -> Tensor:
    return torch.einsum("pnc,pnc->pc", weights, values)


def _centred(clouds: Tensor) -> Tensor:
    return clouds - clouds.mean(dim=1, keepdim=True)


def _in_sphere(clouds: Tensor) -> Tensor:
    return torch.stack([cloud / cloud.norm(dim=1).max() for cloud in clouds])


def _in_cube(clouds: Tensor, dim: int | tuple[int, int]) -> Tensor:
    return clouds / clouds.abs().amax(dim=dim, keepdim=True)


def _taken_by(remoteness: Callable[[Tensor], Tensor]) -> Callable[[Tensor, int], Tensor]:
    """A sampling that ranks the points by a function of their distances from the centres: (centres, points)."""

    def sample(cloud: Tensor, count: int) -> Tensor:
        taken = farthest_points(cloud[None], 1)[0]
        for _ in range(count - 1):
            ranks = remoteness(torch.cdist(cloud[taken], cloud)).index_fill(0, taken, -1)
            taken = torch.cat([taken, ranks.argmax()[None]])
        return taken

    return sample


EXERCISES = [
    Exercise(
        "30_point_clouds", "chamfer_distance",
        lambda: [(_on_a_line(0, 3), _on_a_line(1, 5, 9)), (torch.randn(7, 3), torch.randn(5, 3))],
        _chamfer,
        {
            "Square each distance before you take the means.": _both_ways(torch.mean),
            "Take means and not sums, or a cloud with more points would count for more.":
                _both_ways(lambda gaps: gaps.square().sum()),
            "This goes only from the first cloud to the second. Add the other direction.":
                lambda first, second: _gaps(first, second).square().mean(),
            "Add the two means, and do not halve their sum.": lambda *pair: _chamfer(*pair) / 2,
        },
    ),
    Exercise(
        "30_point_clouds", "vector_mix",
        lambda: [
            (tensor([[[3.0, 1], [1, 3]]]).log(), tensor([[[4.0, 0], [0, 8]]])),
            (torch.randn(2, 4, 3), torch.randn(2, 4, 3)),
            (200 * torch.randn(2, 4, 3), torch.randn(2, 4, 3)),
        ],
        lambda scores, values: _mixed(scores.softmax(dim=1), values),
        {
            "In each channel, the weights add up to 1 over the neighbours. Yours do so over the channels.":
                lambda scores, values: _mixed(scores.softmax(dim=2), values),
            "The scores must go through a softmax first.": _mixed,
            "The weights already add up to 1, so take the sum and not the mean.":
                lambda scores, values: _mixed(scores.softmax(dim=1), values) / values.shape[1],
        },
    ),
    Exercise(
        "30_point_clouds", "normalise_bug",
        lambda: [
            (tensor([[[13.0, 14, 1], [7, 10, 2], [10, 6, 0]]]),),
            (torch.randn(2, 6, 3) * tensor([1.0, 2, 5]) + 3,),
        ],
        lambda clouds: _in_sphere(_centred(clouds)),
        {
            "The shape is kept now, but it fills a cube. The farthest point should lie at a distance of 1.":
                lambda clouds: _in_cube(_centred(clouds), dim=(1, 2)),
            "Each cloud needs its own scale, or it would depend on the others in its batch.":
                lambda clouds: _centred(clouds) / _centred(clouds).norm(dim=2).max(),
        },
        shipped=lambda clouds: _in_sphere(_in_cube(_centred(clouds), dim=1)),
    ),
    Exercise(
        "30_point_clouds", "spread_out_bug",
        lambda: [(torch.randn(12, 3), 6), (_on_a_line(0, 1, 3, 6, 8, 12), 4), (torch.randn(24, 3), 8)],
        lambda cloud, count: farthest_points(cloud[None], count)[0],
        {
            "A point must be far from all centres, and not only from the latest.":
                _taken_by(lambda distances: distances[-1]),
            "This asks how far a point is from its farthest centre. Which centre would cover it?":
                _taken_by(lambda distances: distances.amax(dim=0)),
        },
        shipped=_taken_by(lambda distances: distances.mean(dim=0)),
    ),
]  # fmt: skip
