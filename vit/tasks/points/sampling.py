"""A cloud has no grid to cut along. These functions choose centres in it, and find the points around each.

Where two points are equally far, their order decides. So a model calls `canonical_order` first.
"""

import torch
from torch import Tensor


def canonical_order(points: Tensor) -> Tensor:
    """The indices that sort each cloud by x, then y, then z: (batch, n).

    Every shuffle of a cloud sorts to the very same tensor, so nothing after that can depend on the shuffle.
    """
    order = points[..., 2].argsort(dim=1, stable=True)
    # A stable sort keeps the earlier order among equals, so the axis that counts most comes last.
    for axis in (1, 0):
        order = order.gather(1, points[..., axis].gather(1, order).argsort(dim=1, stable=True))
    return order


def take(values: Tensor, indices: Tensor) -> Tensor:
    """Each cloud's rows at its own indices: (batch, n, dim) and (batch, ...) give (batch, ..., dim)."""
    batch, count, dim = values.shape
    firsts = count * torch.arange(batch, device=values.device)  # where each cloud begins among all the rows
    rows = firsts[:, None] + indices.flatten(1)
    return values.flatten(0, 1).index_select(0, rows.flatten()).view(*indices.shape, dim)


def squared_distances(centres: Tensor, points: Tensor) -> Tensor:
    """From each of (batch, m, 3) to each of (batch, n, 3): (batch, m, n), in fp32.

    A matrix product would be shorter, but it loses the small distances to rounding, and those are wanted here.
    """
    offsets = (centres[:, :, None, axis].float() - points[:, None, :, axis].float() for axis in range(3))
    x, y, z = offsets
    return x * x + y * y + z * z


@torch.no_grad()
def farthest_points(points: Tensor, count: int) -> Tensor:
    """The indices of points that are spread evenly over each cloud: (batch, count).

    The first is the farthest from the centroid, and each next one the farthest from all that are taken.
    """
    centroid = points.float().mean(dim=1, keepdim=True)  # (batch, 1, 3)
    taken = [squared_distances(centroid, points).argmax(dim=2)]  # each (batch, 1)
    to_taken = torch.full_like(points[:, None, :, 0], torch.inf, dtype=torch.float32)  # (batch, 1, n)
    for _ in range(count - 1):
        to_latest = squared_distances(take(points, taken[-1]), points)
        to_taken = torch.minimum(to_taken, to_latest)
        taken.append(to_taken.argmax(dim=2))
    return torch.cat(taken, dim=1)


@torch.no_grad()
def nearest_neighbours(centres: Tensor, points: Tensor, k: int) -> Tensor:
    """The indices of the k points nearest to each centre, the nearest first: (batch, centres, k).

    A centre that is one of the points is its own first neighbour. A cloud of fewer than k points gives them all.
    """
    distances = squared_distances(centres, points)
    return distances.topk(min(k, points.shape[1]), dim=2, largest=False).indices


def groups_of(points: Tensor, count: int, k: int) -> Tensor:
    """The indices of the k points around each of `count` evenly spread centres: (batch, count, k).

    The first point of each group is its centre.
    """
    centres = take(points, farthest_points(points, count))
    return nearest_neighbours(centres, points, k)


def centres_and_offsets(points: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
    """Where each group is, (batch, count, 3), and its points as seen from there, (batch, count, k, 3)."""
    members = take(points, groups)
    centres = members[:, :, 0]
    return centres, members - centres[:, :, None]
