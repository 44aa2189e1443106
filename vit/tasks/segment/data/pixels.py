"""A mask's file as values, a strip at a time, so that a large one needs little more memory than its pixels."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from threading import Lock
from typing import Literal

import numpy as np
from PIL import ExifTags, Image

from vit.data.images import opened_image
from vit.tasks.segment.data.values import values_of

Storage = Literal["grey", "palette", "colour"]

STRIP = 1 << 19  # pixels
LARGE = 16 * STRIP
ONE_LARGE_MASK = Lock()  # Otherwise every thread would hold one.


class Pixels:
    """The pixels as they are stored, whatever the EXIF orientation. What is transparent counts as black."""

    def __init__(self, image: Image.Image, path: Path) -> None:
        self.is_lossy = _is_lossy(image, path)
        image.load()
        self.orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        self.size = image.height, image.width
        if image.mode in ("LA", "PA") or (image.mode == "RGB" and image.has_transparency_data):
            image = image.convert("RGBA")
        if image.mode == "RGBA" and _is_drawn_in_alpha(image):
            image = image.getchannel("A")
        self.image = image
        self.palette = _palette(image) if image.mode == "P" else ()  # each index's value
        # A mask may be half transparent throughout, to be laid over its photo.
        self.least_alpha = _extremes(image.getchannel("A"))[1] // 2 + 1 if image.mode == "RGBA" else 0

    @property
    def storage(self) -> Storage:
        if self.palette:
            return "palette"
        return "grey" if len(self.image.getbands()) == 1 else "colour"

    def strips(self) -> Iterator[tuple[int, int]]:
        """The top and the bottom of each."""
        height, width = self.size
        rows = max(16, STRIP // width)
        for top in range(0, height, rows):
            yield top, min(top + rows, height)

    def values(self, top: int, bottom: int, by_index: bool = False) -> np.ndarray:
        strip = self.image.crop((0, top, self.image.width, bottom))
        if strip.mode == "P":
            return np.asarray(strip) if by_index else np.array(self.palette, np.int32)[np.asarray(strip)]
        if strip.mode == "1":
            return np.asarray(strip.convert("L"))
        if self.storage == "grey":
            return _whole_numbers(np.asarray(strip))
        if strip.mode == "RGBA":
            rgba = np.asarray(strip)
            return np.where(rgba[..., 3] >= self.least_alpha, values_of(rgba), 0)
        return values_of(np.asarray(strip.convert("RGB")))


@contextmanager
def opened_mask(path: Path) -> Iterator[Pixels]:
    with opened_image(path) as image, ONE_LARGE_MASK if image.width * image.height > LARGE else nullcontext():
        yield Pixels(image, path)


def _is_lossy(image: Image.Image, path: Path) -> bool:
    if image.format == "WEBP":
        with path.open("rb") as file:
            return b"VP8L" not in file.read(4096)  # the name of the lossless chunk
    return image.format in ("JPEG", "MPO", "AVIF", "HEIF") or image.info.get("compression") == "jpeg"


def _is_drawn_in_alpha(image: Image.Image) -> bool:
    """Its transparency varies, and it is white throughout, or black wherever it shows."""
    least, most = _extremes(image.getchannel("A"))
    if least == most:
        return False
    brightness = image.convert("L")
    shown = brightness.histogram(mask=image.getchannel("A"))
    return _extremes(brightness) == (255, 255) or not any(shown[1:])


def _extremes(plane: Image.Image) -> tuple[int, int]:
    levels = np.flatnonzero(plane.histogram())
    return int(levels[0]), int(levels[-1])


def _palette(image: Image.Image) -> tuple[int, ...]:
    swatch = image.crop((0, 0, 256, 1))
    swatch.frombytes(bytes(range(256)))
    rgba = np.asarray(swatch.convert("RGBA"))[0]
    return tuple(np.where(rgba[:, 3] > 0, values_of(rgba), 0).tolist())


def _whole_numbers(levels: np.ndarray) -> np.ndarray:
    if levels.dtype == np.uint8:
        return levels
    if not (levels == levels.round()).all() or levels.min() < 0 or levels.max() > 65535:
        raise ValueError("a mask must hold whole numbers from 0 to 65,535")
    return levels.astype(np.int32)
