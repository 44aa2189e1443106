"""Reading image files the way a photo viewer shows them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock

import numpy as np
from PIL import ExifTags, Image, ImageOps

from vit.data.colours import grey_extremes, to_rgb
from vit.data.sixteen_bits import deep_values, has_white_at_zero, in_8_bits, is_deep_colour, is_deep_grey
from vit.extras import import_extra
from vit.files import PathLike
from vit.preprocessing import FULL_RANGE, MAX_PIXELS, GreyRange, Preprocessing

FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "BMP", "GIF", "TIFF", "PPM")
HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
# A PIL image reads its file on first use, and two threads may have been given the same image.
ONE_READER = Lock()


class ImageError(ValueError):
    """A file that cannot be used as an image. The message names the file and the cause."""


def load_image(path: PathLike, preprocessing: Preprocessing | None = None) -> Image.Image:
    """An upright 8-bit RGB image. Whatever was transparent is white.

    With a model's `preprocessing`, 16-bit values and colour profiles are read as they were in its training.
    """
    with opened_image(path) as image:
        return _as_shown(image, path, preprocessing, has_white_at_zero(image))


def convert_image(image: Image.Image, name: str, preprocessing: Preprocessing | None = None) -> Image.Image:
    """What `load_image` makes of a file, made of a PIL image, which is left as it is."""
    with _failing_by_name(name):
        _check_size(image)
        with ONE_READER:
            # Pillow drops the lower 8 bits of a colour when it decodes, so until then the file is read again.
            file = getattr(image, "fp", None)
            if file and getattr(image, "tile", None) and image.tell() == 0 and is_deep_colour(image):
                with Image.open(file) as afresh:
                    return _as_shown(afresh, file, preprocessing, has_white_at_zero(afresh))
            copy = image.copy()
        return _as_shown(copy, name, preprocessing, has_white_at_zero(image))


def _as_shown(
    image: Image.Image, path: PathLike, preprocessing: Preprocessing | None, white_at_zero: bool
) -> Image.Image:
    grey_range = preprocessing.grey_range if preprocessing else None
    colour_profiles = preprocessing.colour_profiles if preprocessing else True
    profile = image.info.get("icc_profile") if colour_profiles else None
    # Over the full range, the upper 8 bits of a colour are all that is needed.
    if is_deep_grey(image) or (is_deep_colour(image) and grey_range != FULL_RANGE):
        scaled = in_8_bits(image, path, grey_range)
        # Like a profile, this says what the numbers mean, and earlier models were trained without it.
        if colour_profiles and white_at_zero:
            scaled = ImageOps.invert(scaled)
        return to_rgb(scaled, profile)
    ImageOps.exif_transpose(image, in_place=True)
    return to_rgb(image, profile)


def read_grey_extremes(
    path: PathLike, measure: Callable[[np.ndarray], GreyRange | None] = grey_extremes
) -> GreyRange | None:
    """The darkest and the brightest value of a 16-bit image. Of any other, only the header is read."""
    with opened_image(path) as image:
        if is_deep_grey(image) or is_deep_colour(image):
            return measure(deep_values(image, path))
        return None


def read_header(path: PathLike) -> tuple[str | None, str, int]:
    """The file's format, a JPEG's quantization tables, which its quality decides, and its EXIF orientation."""
    with opened_image(path) as image:
        exif = Image.Image.getexif(image)  # A PNG's own method would decode all pixels first.
        return image.format, str(getattr(image, "quantization", "")), exif.get(ExifTags.Base.Orientation, 1)


def read_size(path: PathLike) -> tuple[tuple[int, int], int]:
    """The height and the width of the upright image, and the EXIF orientation that `load_image` turns it by."""
    with opened_image(path) as image:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        orientation = orientation if orientation in range(1, 9) else 1
        size = image.height, image.width
        # Pillow gives a TIFF's size upright, and any other's as it is stored.
        return size if image.format == "TIFF" else turned_size(size, orientation), int(orientation)


def turned_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    """The last four of EXIF's eight orientations swap the sides."""
    height, width = size
    return (width, height) if orientation > 4 else (height, width)


def turned(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """A new array of bytes, turned as a photo of this EXIF orientation is."""
    image = Image.fromarray(pixels)
    image.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(image, in_place=True)
    return np.array(image)


@contextmanager
def opened_image(path: PathLike) -> Iterator[Image.Image]:
    """The file as it is stored, not yet decoded. Whatever goes wrong with it becomes an ImageError."""
    with _failing_by_name(path), _open(path) as image:
        _check_size(image)  # It is known from the header, before any decoding.
        yield image


def _check_size(image: Image.Image) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if not image.width or not image.height:
        raise ValueError("it has no pixels")


@contextmanager
def _failing_by_name(path: PathLike) -> Iterator[None]:
    """Whatever goes wrong with an image becomes an ImageError."""
    try:
        yield
        return
    except Image.DecompressionBombError:
        cause = f"too large: the limit is {MAX_PIXELS // 10**6} million pixels"
    except Image.UnidentifiedImageError:
        cause = f"not a readable image ({', '.join(FORMATS)}, HEIC)"
    except Exception as error:  # Pillow's decoders report damage with many types of exception
        cause = getattr(error, "strerror", None) or str(error).strip() or "it cannot be read"
    raise ImageError(f"{path}: {cause}")


def _open(path: PathLike) -> Image.Image:
    try:
        return Image.open(path, formats=FORMATS)
    except Image.UnidentifiedImageError:
        if not is_heic(path):
            raise
    pillow_heif = import_extra("pillow_heif", "HEIC")
    try:
        return pillow_heif.HeifImageFile(path)
    except (SyntaxError, ValueError, EOFError, RuntimeError) as error:
        raise ValueError(f"a damaged HEIC photo ({str(error).strip()})") from error


def is_heic(path: PathLike) -> bool:
    with Path(path).open("rb") as file:
        start = file.read(12)
    return start[4:8] == b"ftyp" and start[8:] in HEIC_BRANDS


def sample_photo() -> Path:
    """A public-domain portrait of Grace Hopper that comes with matplotlib."""
    from matplotlib import cbook  # It is slow to import.

    return Path(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
