"""An image's objects, held against the image itself."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from vit.data.annotations.documents import Entry, Object
from vit.data.annotations.shapes import Polygon, RunLengths, Size
from vit.data.images import read_size, turned_size
from vit.text import first_few


@dataclass(frozen=True)
class Annotated:
    image: Path
    objects: tuple[Object, ...]
    upright_size: Size
    tag: int  # the photo's EXIF orientation
    # Whether the objects were drawn on the stored pixels, before the turn. None if the sizes cannot tell.
    is_on_stored: bool | None

    @property
    def orientation(self) -> int:
        """The turn that brings the objects upright."""
        return self.tag if self.is_on_stored else 1

    @property
    def size(self) -> Size:
        """Of the picture that the objects were drawn on."""
        return turned_size(self.upright_size, self.orientation)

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
    is_on_stored = declared == {stored} if declared and stored != upright else None
    return Annotated(image, tuple(entry.objects), upright, orientation, is_on_stored)


def settle_turns(
    splits: dict[str, list[Annotated]], note: Callable[[str], None]
) -> dict[str, list[Annotated]]:
    """Sizes cannot show a half turn, nor any turn of a square. Such photos follow the others, if those agree."""
    tagged = [image for images in splits.values() for image in images if image.tag != 1 and image.objects]
    is_on_stored = {image.is_on_stored for image in tagged} - {None} == {True}
    if unclear := [image.image.name for image in tagged if image.is_on_stored is None]:
        choice = "before it, as the other photos were" if is_on_stored else "upright"
        note(
            "Photos whose size does not show whether they were annotated before or after their EXIF rotation: "
            f"{len(unclear):,} ({first_few(unclear)}). They are taken as annotated {choice}."
        )

    def settled(image: Annotated) -> Annotated:
        return replace(image, is_on_stored=is_on_stored) if image.is_on_stored is None else image

    return {name: list(map(settled, images)) for name, images in splits.items()}


def is_normalised(objects: list[Object]) -> bool:
    """Whether the coordinates are fractions of the image's size, as YOLO's are. They may overshoot a little."""
    polygons = [shape for _, shape, is_outlined in objects if is_outlined and isinstance(shape, Polygon)]
    are_small = all(abs(polygon.corners).max() < 1.1 for polygon in polygons)
    # A true outline around the first pixel has only whole numbers and halves.
    return are_small and any((polygon.corners % 0.5).any() for polygon in polygons)
