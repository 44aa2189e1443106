"""Any shape becomes the same number of points, spread evenly over its surface, in the unit sphere.

So a sparse cloud, a dense scan and a mesh of one thing look alike to the model. There are two steps:
`candidates` takes a few thousand points in one pass, and farthest-point sampling chooses among those.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import batched

import numpy as np
import torch

from vit.tasks.points.data.shape import Shape
from vit.tasks.points.sampling import farthest_points, take

CANDIDATES = 8  # for each point that is wanted
CELLS = 32  # along each side of the grid that evens out a scan's density
POINTS_AT_ONCE = 2**16  # in farthest-point sampling. So many stay in a CPU's cache.


def candidates(shape: Shape, count: int) -> np.ndarray:
    """At most `CANDIDATES * count` different points of the shape, in an order that favours no side of it."""
    most = CANDIDATES * count
    if shape.is_mesh:
        points = _on_surface(shape, most)
        return points[_shuffle(most)]
    points = shape.points[_shuffle(len(shape.points))]
    return points if len(points) <= most else _thinned(points, most)


def spread_evenly(clouds: Sequence[np.ndarray], count: int) -> list[np.ndarray]:
    """From each cloud's `candidates` to (count, 3) in float32. No cloud's result depends on the others."""
    # Sampling takes `count` steps however many clouds it is given, so those of like size go together.
    places_by_size = defaultdict(list)
    for place, cloud in enumerate(clouds):
        if len(cloud) > count:
            padded_size = count * math.ceil(len(cloud) / count)
            places_by_size[padded_size].append(place)

    chosen = list(clouds)
    for size, places in places_by_size.items():
        for some in batched(places, max(1, POINTS_AT_ONCE // size)):
            # A repeat is at no distance from its original, so the padding is never chosen beside it.
            batch = torch.from_numpy(np.stack([_repeated(clouds[place], size) for place in some])).float()
            for place, points in zip(some, take(batch, farthest_points(batch, count)).double().numpy()):
                chosen[place] = points
    # Repeats keep a sparse cloud's groups as wide as a dense one's: a group has fewer different points.
    return [_repeated(_in_unit_sphere(points), count).astype(np.float32) for points in chosen]


def _on_surface(mesh: Shape, count: int) -> np.ndarray:
    """Each triangle gets its share by area. The corners are no sample: a flat wall may have only four."""
    ends = mesh.areas().cumsum()
    chosen = np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])
    corners = mesh.points[mesh.triangles[chosen]]  # (count, 3 corners, 3)
    # Two random cuts divide [0, 1] into three weights, which are uniform over a triangle.
    cuts = np.sort(np.random.RandomState(0).random_sample((count, 2)), axis=1)
    weights = np.diff(cuts, prepend=0, append=1, axis=1)
    return (weights[:, :, None] * corners).sum(axis=1)


def _thinned(points: np.ndarray, count: int) -> np.ndarray:
    """Every cell of a grid gives one point before any gives a second. A scan is densest near the scanner."""
    cells = ((points + 1) * (CELLS / 2)).astype(np.uint16).clip(max=CELLS - 1)
    cell = np.ravel_multi_index(tuple(cells.T), (CELLS,) * 3)
    by_cell = np.argsort(cell, kind="stable")
    turn = np.empty_like(by_cell)
    turn[by_cell] = np.arange(len(points)) - np.searchsorted(cell[by_cell], cell[by_cell])
    # If there are more cells than points are wanted, the crowded ones must not come first.
    lots = np.random.RandomState(0).random_sample(CELLS**3)
    return points[np.argsort(turn + lots[cell], kind="stable")[:count]]


def _in_unit_sphere(points: np.ndarray) -> np.ndarray:
    centred = points - points.mean(axis=0)
    return centred / np.linalg.norm(centred, axis=1).max()


def _repeated(points: np.ndarray, count: int) -> np.ndarray:
    return points[np.arange(count) % len(points)]


@lru_cache(maxsize=1)  # A data set's clouds often have one size.
def _shuffle(count: int) -> np.ndarray:
    return np.random.RandomState(0).permutation(count)  # the same in every NumPy version
