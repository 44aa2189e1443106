"""Made-up furniture as clouds of points, for the lesson on point clouds.

A piece is a few thin boards. x runs to the right, y from the front to the back and z upwards, and every piece
stands upright and faces the front. Its proportions, its size and its place are random.
"""

from itertools import product

import numpy as np
import torch
from torch import Tensor

CLASSES = ("table", "chair", "bench", "shelf")
POINTS = 512  # in each cloud
THICKNESS = 0.06  # of a board, in a piece whose sides are about 1

type Corner = tuple[float, float, float]
type Board = tuple[Corner, Corner]  # two opposite corners, as shares of the piece's sides


def furniture(count: int, seed: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Clouds of (count, 512, 3), and their labels, which go round the classes in turn."""
    chance = np.random.default_rng(seed)
    labels = torch.arange(count) % len(CLASSES)
    clouds = np.stack([_cloud(CLASSES[label], chance) for label in labels.tolist()])
    return torch.from_numpy(clouds).float().to(device), labels.to(device)


def _cloud(name: str, chance: np.random.Generator) -> np.ndarray:
    sides = chance.uniform(0.7, 1.3, 3)
    starts, ends = np.array(_boards(name, seat=chance.uniform(0.4, 0.6))).swapaxes(0, 1) * sides
    extents = ends - starts + THICKNESS

    # A board gets points in proportion to its surface.
    areas = (extents * np.roll(extents, 1, axis=1)).sum(axis=1)
    chosen = chance.choice(len(areas), POINTS, p=areas / areas.sum())
    points = starts[chosen] + extents[chosen] * chance.random((POINTS, 3))
    return chance.uniform(1, 100) * points + chance.uniform(-100, 100, 3)


def _boards(name: str, seat: float) -> list[Board]:
    """`seat` is the height of a seat, or of a shelf's middle board."""

    def level(height: float) -> Board:
        return (0, 0, height), (1, 1, height)

    def legs(height: float) -> list[Board]:
        return [((x, y, 0), (x, y, height)) for x, y in product((0, 1), repeat=2)]

    def wall(x: float, height: float) -> Board:
        return (x, 0, 0), (x, 1, height)

    back: Board = (0, 1, seat), (1, 1, 1)
    return {
        "table": [level(1), *legs(1)],
        "chair": [level(seat), back, *legs(seat)],
        "bench": [level(seat), wall(0, seat), wall(1, seat)],
        "shelf": [level(0), level(seat), level(1), *legs(1)],
    }[name]
