"""Finding image files, and reading them the way a photo viewer shows them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from vit.files import PathLike, is_hidden

MAX_PIXELS = 80_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "BMP", "GIF", "TIFF", "PPM")
# Pillow cannot read HEIC. Such photos are listed all the same, so that they are reported and not passed over.
SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".bmp", ".gif", ".tif", ".tiff"}
SUFFIXES |= {".ppm", ".pgm", ".pbm", ".pnm", ".heic", ".heif"}


class ImageError(ValueError):
    """A file that cannot be used as an image. The message names the file and the cause."""


def load_image(path: PathLike) -> Image.Image:
    """An upright 8-bit RGB image. Whatever was transparent is white."""
    try:
        with Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:  # known from the header, before any decoding
                raise Image.DecompressionBombError
            ImageOps.exif_transpose(image, in_place=True)
            return _to_rgb(image)
    except Image.DecompressionBombError:
        cause = f"too large: the limit is {MAX_PIXELS // 10**6} million pixels"
    except Image.UnidentifiedImageError:
        cause = f"not a readable image ({', '.join(FORMATS)})"
    except Exception as error:  # Pillow's decoders report damage with many types of exception
        cause = getattr(error, "strerror", None) or str(error)
    raise ImageError(f"{path}: {cause}")


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F":
        raise ValueError("its pixels are floats, which have no fixed white: save it with 8 or 16 bits")
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip at 255
        grey = np.asarray(image).astype(np.int32)
        if grey.min() < 0 or grey.max() > 65535:
            raise ValueError("its pixels do not fit in 16 bits: save it with 8 or 16 bits")
        grey[grey == image.info.get("transparency", -1)] = 65535
        image = Image.fromarray(((grey + 128) // 257).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def find_images(folder: Path, ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The image files at any depth below `folder`, by name. Links are followed, but not in circles."""
    here = folder.resolve()
    if here in ancestors:
        return
    for path in sorted(folder.iterdir()):
        if is_hidden(path.name):
            continue
        if path.is_dir():
            yield from find_images(path, ancestors | {here})
        elif path.suffix.lower() in SUFFIXES:
            yield path


def sample_photo() -> Path:
    """A public-domain portrait of Grace Hopper that comes with matplotlib."""
    from matplotlib import cbook  # It is slow to import.

    return Path(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
