"""What is known of a photo beside whom it shows: which camera took it, and its part in a search."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from vit.data.dataset import Annotation, Split

# A query is searched for in the gallery. Where the data names neither, each photo is both.
Role = Literal["query", "gallery", "both"]

# The label of a distractor: a gallery photo that shows none of the individuals, and is a wrong match for all.
NOBODY = ""


@dataclass(frozen=True)
class Sighting(Annotation):
    camera: str = ""  # "" if it is not known
    role: Role = "both"

    def digest(self) -> str:
        return f"{self.role} {self.camera}"


class Photo(NamedTuple):
    """A photo as a folder or a table lists it."""

    path: Path
    individual: str
    camera: str
    part: str  # "train", "validation", "test", "query" or "gallery"; "" if the data has no splits


def shows_known_individual(split: Split) -> np.ndarray:
    """True for the photos by which a trained model is to know their individuals: no query and no distractor."""
    is_query = np.array([sighting.role == "query" for sighting in split.annotated()], dtype=bool)
    return ~is_query & (split.labels != NOBODY)
