"""The objects in each photo."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from PIL import Image

from vit.colours import distinct_colour
from vit.data.decoding import Item, as_image
from vit.data.images import ImageError
from vit.data.inputs import Inputs
from vit.data.result_folder import Layout
from vit.preprocessing import Preprocessing
from vit.tasks.detect.drawing import Mark, draw, legible
from vit.tasks.detect.finding import Found, find_in_photos
from vit.tasks.detect.models.base import Detector
from vit.text import fp32_digits

LAYOUT = Layout("objects.csv", {"picture": "pictures/{}.jpg"}, {})
SIDES = ("left", "top", "right", "bottom")


class Object(NamedTuple):
    label: str
    score: float
    box: tuple[float, ...]  # left, top, right and bottom, in the upright photo's own pixels


@dataclass(frozen=True)
class Style:
    """What a model's results share, so that none of them has to keep the model."""

    preprocessing: Preprocessing
    labels: Sequence[str]
    threshold: float


@dataclass(frozen=True, eq=False)
class Result:
    source: Item = field(repr=False)  # A file is kept by its name alone, and is read again for a picture.
    style: Style = field(repr=False)
    path: str
    objects: list[Object] = field(default_factory=list)  # the strongest first
    width: int | None = None
    height: int | None = None
    error: str | None = None

    def picture(self) -> Image.Image:
        """The photo, with its boxes drawn on it."""
        if self.error:
            raise ImageError(self.error)
        photo = as_image(self.source, self.style.preprocessing)
        if photo.size != (self.width, self.height):
            raise ImageError(f"{self.path}: it has changed since its objects were found")
        marks = []
        for label, score, box in self.objects:
            number = self.style.labels.index(label)
            marks.append(Mark(box, legible(label, number), score, distinct_colour(number + 1)))
        return draw(photo, marks)

    def pictures(self) -> dict[str, Image.Image]:
        return {"picture": self.picture()}

    def record(self) -> dict[str, Any]:
        objects = [{"label": label, "score": score, "box": list(box)} for label, score, box in self.objects]
        return {"path": self.path, "width": self.width, "height": self.height, "objects": objects}

    def lines(self) -> list[str]:
        heading = f"{self.path} ({self.width}×{self.height})"
        if not self.objects:
            return [f"{heading}: nothing with a score of {self.style.threshold:g} or more"]
        counts = Counter(each.label for each in self.objects).most_common()
        digits = len(str(max(self.width or 0, self.height or 0)))
        corners = f"({{:{digits}.0f}}, {{:{digits}.0f}}) to ({{:{digits}.0f}}, {{:{digits}.0f}})"
        return [
            f"{heading}: {', '.join(f'{count:,} {label}' for label, count in counts)}",
            *(f"  {score:6.1%}  {corners.format(*box)}  {label}" for label, score, box in self.objects),
        ]

    def columns(self) -> dict[str, Any]:
        """How many objects of each class there are."""
        counts = Counter(each.label for each in self.objects)
        return {f"predicted_{label}": counts[label] for label in self.style.labels}

    def rows(self) -> list[dict[str, Any]]:
        """A spreadsheet's row for each object. A photo with none gets one row, with those cells empty."""
        cells = [(label, score, *box) for label, score, box in self.objects] or [(None,) * 6]
        about_photo = {"objects": len(self.objects), "image_width": self.width, "image_height": self.height}
        return [dict(zip(("predicted", "score", *SIDES), own)) | about_photo for own in cells]


def detect_files(model: Detector, inputs: Inputs, batch_size: int | None, precision: str) -> Iterator[Result]:
    """Every object that reaches the model's threshold is given, however many there are."""
    style = Style(model.preprocessing, model.labels, model.config.threshold)

    def result(item: Item, found: Found | ImageError) -> Result:
        if isinstance(found, ImageError):
            return Result(item, style, str(item), error=str(found))
        objects = [
            Object(style.labels[int(number)], fp32_digits(score), tuple(map(fp32_digits, box)))
            for *box, number, score in found.objects.tolist()
        ]
        height, width = found.size
        return Result(item, style, str(item), objects, width, height)

    answers = find_in_photos(model, inputs.images, style.threshold, None, precision, batch_size)
    return (result(item, found) for item, found in answers)
