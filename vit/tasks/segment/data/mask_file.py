"""The truth that a mask's file holds."""

import hashlib
from dataclasses import dataclass

import numpy as np

from vit.data.images import turned
from vit.tasks.segment.data.census import Census, runs_of
from vit.tasks.segment.data.pixels import opened_mask
from vit.tasks.segment.data.reading import Reading
from vit.tasks.segment.data.snapping import snapped
from vit.tasks.segment.legend import IGNORE
from vit.tasks.segment.truth import Truth


@dataclass(frozen=True)
class MaskFile(Truth):
    census: Census
    reading: Reading
    orientation: int

    def read(self) -> np.ndarray:
        class_map = np.empty(self.census.size, np.uint8)
        with opened_mask(self.census.path) as pixels:
            if pixels.size != self.census.size:
                raise ValueError("it has changed since it was first read")
            for top, bottom in pixels.strips():
                if self.census.targets:
                    values = snapped(pixels, top, bottom, self.census.targets)
                else:
                    values = pixels.values(top, bottom, self.reading.by_index)
                class_map[top:bottom] = self._classes_of(values)
        return turned(class_map, self.orientation)

    def present(self) -> set[int]:
        return set(map(self.reading.class_of, self.census.seen(self.reading.by_index))) - {IGNORE}

    def _classes_of(self, values: np.ndarray) -> np.ndarray:
        runs, lengths = runs_of(values)
        distinct, which = np.unique(runs, return_inverse=True)
        classes = np.array([self.reading.class_of(value) for value in distinct.tolist()], np.uint8)
        return np.repeat(classes[which], lengths).reshape(values.shape)

    def digest(self) -> str:
        mask, reading = self.census, self.reading
        stored = sorted(mask.counts)
        values = stored if reading.by_index or not mask.palette else [mask.palette[index] for index in stored]
        meanings = [reading.class_of(value) for value in values]
        said = (mask.digest, meanings, mask.targets, self.orientation, self.classes)
        return hashlib.sha256(repr(said).encode()).hexdigest()[:16]
