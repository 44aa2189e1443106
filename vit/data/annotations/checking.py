"""An image's objects, held against the image itself."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from vit.data.annotations.documents import Entry, Object
from vit.data.annotations.shapes import Polygon, RunLengths, Size
from vit.data.images import read_size, turned_size


@dataclass(frozen=True)
class Annotated:
    image: Path
    objects: tuple[Object, ...]
    size: Size  # of the picture that the objects were drawn on
    orientation: int = 1  # EXIF's number for the turn that brings that picture upright
    # The photo has an EXIF rotation, and its size cannot show on which side of it the objects were drawn.
    is_assumed_upright: bool = False

    def agrees_with(self, other: "Annotated") -> bool:
        return self is other or self.digest() == other.digest()

    def digest(self) -> str:
        """It is the same for the same objects in any order."""
        objects = sorted(
            (category, is_outlined, hashlib.sha256(shape.as_bytes()).hexdigest())
            for category, shape, is_outlined in self.objects
        )
        return hashlib.sha256(json.dumps([self.size, self.orientation, objects]).encode()).hexdigest()[:16]


def checked(entry: Entry, image: Path) -> Annotated:
    """Raises a ValueError if the objects cannot have been drawn on this image."""
    upright, orientation = read_size(image)
    stored = turned_size(upright, orientation)
    declared = {shape.size for _, shape, _ in entry.objects if isinstance(shape, RunLengths)}
    if entry.size:
        declared.add(entry.size)
    if declared not in (set(), {upright}, {stored}):
        sizes = " and ".join(f"{width}×{height}" for height, width in sorted(declared))
        raise ValueError(f"{image} is {upright[1]}×{upright[0]} pixels, but is annotated as {sizes}")
    if is_normalised(entry.objects):
        raise ValueError(f"the coordinates for {image} all lie between 0 and 1: give them in pixels")
    if declared - {upright}:
        return Annotated(image, tuple(entry.objects), stored, orientation)
    is_unclear = orientation != 1 and (stored == upright or not declared)
    return Annotated(
        image, tuple(entry.objects), upright, is_assumed_upright=is_unclear and bool(entry.objects)
    )


def is_normalised(objects: list[Object]) -> bool:
    """Whether the coordinates are fractions of the image's size, as YOLO's are. They may overshoot a little."""
    polygons = [shape for _, shape, is_outlined in objects if is_outlined and isinstance(shape, Polygon)]
    are_small = all(abs(polygon.corners).max() < 1.1 for polygon in polygons)
    # A true outline around the first pixel has only whole numbers and halves.
    return are_small and any((polygon.corners % 0.5).any() for polygon in polygons)
