"""Finding the files that hold one shape: in another order, format, unit or place, or with fewer digits.

A shape's look is the mean of a few waves over its points. Rounding hardly moves those means. Other points move
them far more, even points of the same surface, so a turned, mirrored or resampled shape is not taken for a copy.
"""

import hashlib
from collections.abc import Callable, Sequence

import numpy as np

from vit.data.copies import Copies
from vit.data.groups import join_pairs
from vit.tasks.points.data.formats import CloudError, read_shape
from vit.tasks.points.data.shape import Shape

# Saved models hold looks, so none of these may change.
WAVES = 16
_random = np.random.RandomState(0)
FREQUENCIES = _random.normal(scale=2.5, size=(WAVES, 3))
PHASES = _random.uniform(0, 2 * np.pi, WAVES)
STEPS = 30_000  # A mean of 1 is stored as this, in 16 bits.
DIGITS = 4 * WAVES  # A record's other hashes have other lengths.

MOST_STEPS_APART = 15
POINTS_AT_ONCE = 2**16


def find_copies(files: Sequence[str], digests: Sequence[str], advance: Callable[[int], None]) -> Copies:
    from scipy.spatial import KDTree  # SciPy is slow to import.

    shape_digests = np.array(digests, dtype=object)
    looks = np.full(len(files), "", dtype=object)
    for row, file in enumerate(files):
        try:
            shape = read_shape(file)
        except CloudError:
            pass  # It is listed with the others when all files are checked.
        else:
            contents = shape.points.tobytes() + shape.triangles.tobytes()
            shape_digests[row] = hashlib.sha256(contents).hexdigest()[:16]
            looks[row] = look_of(shape)
        advance(1)

    readable = np.flatnonzero(looks != "")
    distinct, which = np.unique(_as_numbers(looks[readable]), axis=0, return_inverse=True)
    pairs = KDTree(distinct).query_pairs(MOST_STEPS_APART, p=np.inf, output_type="ndarray")
    shapes = len(files) + np.arange(len(files))  # A bad file is no copy, so that it is never left out unseen.
    shapes[readable] = join_pairs(len(distinct), *pairs.T)[which]
    return Copies(shape_digests, shapes, looks)


def recognised(looks: np.ndarray, record: frozenset[str]) -> np.ndarray:
    from scipy.spatial import KDTree

    known = KDTree(_as_numbers([entry for entry in record if len(entry) == DIGITS]))
    is_known = looks != ""
    near = known.query_ball_point(
        _as_numbers(looks[is_known]), MOST_STEPS_APART, p=np.inf, return_length=True
    )
    is_known[is_known] = near > 0
    return is_known


def look_of(shape: Shape) -> str:
    points, weights = _weighted_points(shape)
    centred = points - weights @ points
    centred /= np.sqrt(weights @ np.square(centred).sum(axis=1))
    means = np.zeros(WAVES)
    for start in range(0, len(points), POINTS_AT_ONCE):
        some = slice(start, start + POINTS_AT_ONCE)
        means += weights[some] @ np.cos((centred[some] @ FREQUENCIES.T + PHASES).astype(np.float32))
    return (means * STEPS).round().astype(">i2").tobytes().hex()


def _weighted_points(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """The weights add up to 1. Each triangle of a mesh is stood for by the middles of its sides."""
    if not shape.is_mesh:
        return shape.points, np.full(len(shape.points), 1 / len(shape.points))
    middles = shape.points[shape.triangles.ravel()]
    middles += shape.points[np.roll(shape.triangles, 1, axis=1).ravel()]
    weights = shape.areas().repeat(3)
    return middles / 2, weights / weights.sum()


def _as_numbers(looks: Sequence[str] | np.ndarray) -> np.ndarray:
    return np.frombuffer(bytes.fromhex("".join(looks)), ">i2").reshape(-1, WAVES).astype(float)
