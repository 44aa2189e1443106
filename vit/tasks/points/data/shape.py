"""A cloud or a mesh, with all that is peculiar to its file taken away: its order, its repeats, its place and scale."""

from typing import NamedTuple

import numpy as np

FEWEST_POINTS = 4
# A point is a stray if it is so many times as far from the middle as 99% of the points are.
STRAY_DISTANCE = 10


class Shape(NamedTuple):
    points: np.ndarray  # (n, 3) in float64, within [-1, 1]. They are sorted, and each is there once.
    triangles: np.ndarray  # (m, 3), sorted too. They are indices of the points, and a cloud has none.

    @property
    def is_mesh(self) -> bool:
        return len(self.triangles) > 0

    def areas(self) -> np.ndarray:
        first, second, third = (self.points[corners] for corners in self.triangles.T)
        return np.linalg.norm(np.cross(second - first, third - first), axis=1) / 2


def shape_of(points: np.ndarray, triangles: np.ndarray) -> Shape:
    """The very same arrays come back for any order of the points and of the triangles."""
    if not len(points):
        raise ValueError("it has no points")
    if not np.isfinite(points).all():
        count = (~np.isfinite(points)).any(axis=1).sum()
        raise ValueError(f"it has NaN or infinity in {count:,} of its {len(points):,} points")
    points = points.astype(np.float64) + 0.0  # Adding zero turns -0.0 into 0.0.
    return _mesh(points, triangles) if len(triangles) else _cloud(points)


def _cloud(points: np.ndarray) -> Shape:
    points, _ = _distinct_rows(points)
    if len(points) < FEWEST_POINTS:
        raise ValueError(f"a shape needs {FEWEST_POINTS} different points, and it has {len(points)}")
    return Shape(_in_unit_cube(_without_strays(_in_unit_cube(points))), np.zeros((0, 3), dtype=np.int64))


def _mesh(points: np.ndarray, triangles: np.ndarray) -> Shape:
    if triangles.min() < 0 or triangles.max() >= len(points):
        raise ValueError(f"a face has a corner that is not among its {len(points):,} points")
    is_used = np.zeros(len(points), dtype=bool)
    is_used[triangles] = True
    new_index = np.zeros(len(points), dtype=np.int64)
    points, new_index[is_used] = _distinct_rows(points[is_used])
    # A face that is there twice, once for each side, counts once.
    triangles, _ = _distinct_rows(np.sort(new_index[triangles], axis=1))
    shape = Shape(_in_unit_cube(points), triangles)
    if shape.areas().sum() < 1e-12:
        raise ValueError("its faces have no area")
    return shape


def _distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row once, sorted, and where each of the given rows has gone. `np.unique` is several times slower."""
    order = np.lexsort(rows.T)
    rows = rows[order]
    is_new = np.concatenate([[True], (rows[1:] != rows[:-1]).any(axis=1)])
    places = np.empty_like(order)
    places[order] = is_new.cumsum() - 1
    return rows[is_new], places


def _in_unit_cube(points: np.ndarray) -> np.ndarray:
    """This needs float64. A survey's northing is millions of metres, where float32 steps by half a metre."""
    middle = points.min(axis=0) / 2 + points.max(axis=0) / 2
    centred = points - middle
    return centred / (np.abs(centred).max() or 1)


def _without_strays(points: np.ndarray) -> np.ndarray:
    """One bad reading, such as 0, 0, 0 among a survey's coordinates, would shrink all the rest to a dot."""
    middle = np.sort(points, axis=0)[len(points) // 2]
    distances = np.linalg.norm(points - middle, axis=1)
    usual = np.sort(distances)[int(0.99 * len(points))]
    return points[distances <= STRAY_DISTANCE * usual]
