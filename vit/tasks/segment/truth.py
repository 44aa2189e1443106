"""One image's true classes, wherever they are stored: in a mask's file, or as polygons."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from vit.data.dataset import Annotation
from vit.tasks.segment.legend import IGNORE, Legend


@dataclass(frozen=True)
class Truth(Annotation):
    """All the truths of a data set share their classes and their legend."""

    classes: tuple[str, ...]
    legend: Legend
    size: tuple[int, int]  # the height and the width of the upright image

    @abstractmethod
    def read(self) -> np.ndarray:
        """Each pixel's class number or IGNORE, as bytes, upright and at the image's own size: (height, width)."""

    def present(self) -> set[int]:
        """The numbers of the classes that occur in it."""
        return set(np.flatnonzero(np.bincount(self.read().ravel())).tolist()) - {IGNORE}
