"""Giving each blended pixel one of the values that were drawn."""

from collections.abc import Sequence

import numpy as np

from vit.tasks.segment.data.pixels import Pixels
from vit.tasks.segment.data.values import channels_of

NEAR = 40  # the distance in RGB within which two values are taken for one
REACH = 3  # pixels. An edge blends the classes that lie so near.
MARGIN = REACH + 2


def snapped(pixels: Pixels, top: int, bottom: int, targets: Sequence[int]) -> np.ndarray:
    """The values of these rows, each replaced by the closest target."""
    above = min(top, MARGIN)
    channels = channels_of(pixels.values(top - above, min(bottom + MARGIN, pixels.size[0])))
    colours = channels_of(list(targets)).T
    closest, distance = _closest(channels, colours)
    if len(targets) > 2:
        closest = _without_false_outlines(channels, colours, closest, distance)
    return np.array(targets, np.int32)[closest[above : above + bottom - top]]


def distance_from_blends(point: np.ndarray, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """How far a colour is from the line between two others. Each is (3, ...)."""
    step = other - one
    along = (((point - one) * step).sum(axis=0) / (step**2).sum(axis=0).clip(min=1)).clip(0, 1)
    return np.linalg.norm(one + along * step - point, axis=0)


def _closest(
    channels: np.ndarray, colours: np.ndarray, allowed: Sequence[np.ndarray] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """Which colour is closest to each pixel, among those allowed there, and the square of its distance."""
    closest = np.zeros(channels.shape[1:], np.int16)
    least = np.full(channels.shape[1:], 3 * 256**2, np.int32)
    for number, colour in enumerate(colours):
        distance = sum((channel - level) ** 2 for channel, level in zip(channels, colour))
        is_closer = (distance < least) & allowed[number] if allowed else distance < least
        np.copyto(closest, number, where=is_closer)
        np.copyto(least, distance, where=is_closer)
    return closest, least


def _without_false_outlines(
    channels: np.ndarray, colours: np.ndarray, closest: np.ndarray, distance: np.ndarray
) -> np.ndarray:
    """Between black and white lies grey, which may be a third class. So an edge chooses among the areas beside it."""
    from scipy.ndimage import maximum_filter, minimum_filter  # SciPy is slow to import.

    sure = np.where(distance <= NEAR**2, closest, -1)
    areas = np.where(minimum_filter(sure, 3) == maximum_filter(sure, 3), sure, -1)
    beside = [maximum_filter(areas == number, 2 * REACH + 1) for number in range(len(colours))]
    at_edge = np.sum(beside, axis=0) >= 2
    points = channels[:, at_edge]
    allowed = [near[at_edge] for near in beside]
    first, _ = _closest(points, colours, allowed)
    second, _ = _closest(points, colours, [near & (first != number) for number, near in enumerate(allowed)])
    # A thin line of a third class is no blend of the two, and stays.
    off_line = distance_from_blends(points, colours[first].T, colours[second].T)
    is_blend = off_line <= np.sqrt(distance[at_edge]) + 1
    closest[at_edge] = np.where(is_blend, first, closest[at_edge])
    return closest
