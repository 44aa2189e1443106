"""Finding the image files in a folder, and counting the other files."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from PIL import Image

from vit.data.images import FORMATS, is_heic
from vit.files import is_hidden

# A file with such a name is listed whatever it holds, so that a damaged one is reported and not passed over.
SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".bmp", ".gif", ".tif", ".tiff"}
SUFFIXES |= {".ppm", ".pgm", ".pbm", ".pnm", ".heic", ".heif"}
# These may begin as a TIFF does, and Pillow would read a thumbnail in the place of the picture.
TIFF_LOOKALIKES = {".dng", ".nef", ".nrw", ".cr2", ".arw", ".sr2", ".pef", ".srw", ".3fr", ".erf", ".dcm"}
FILE_MANAGERS_OWN = {"thumbs.db", "desktop.ini"}


def is_image(path: Path) -> bool:
    """Whether the file is named as an image, or else begins as one."""
    suffix = path.suffix.lower()
    if suffix in SUFFIXES:
        return not path.is_dir()
    if suffix in TIFF_LOOKALIKES or not path.is_file():
        return False
    try:
        if not is_heic(path):
            Image.open(path, formats=FORMATS).close()
    except Image.DecompressionBombError:
        return True  # It is refused by name when it is read.
    except Exception:  # Pillow's parsers refuse a header with many types of exception.
        return False
    return True


def find_images(folder: Path, passed_over: Counter[str] | None = None) -> Iterator[Path]:
    """The images at any depth below `folder`, by name. `passed_over` counts the other files by their suffix."""
    return only(is_image, files_below(folder), passed_over)


def only(
    is_wanted: Callable[[Path], bool], files: Iterable[Path], passed_over: Counter[str] | None = None
) -> Iterator[Path]:
    for path in files:
        if is_wanted(path):
            yield path
        elif passed_over is not None and path.name.lower() not in FILE_MANAGERS_OWN:
            passed_over[path.suffix.lower() or "with no suffix"] += 1


def files_below(folder: Path, ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Links are followed, but not in circles."""
    here = folder.resolve()
    if here in ancestors:
        return
    for path in sorted(folder.iterdir()):
        if is_hidden(path.name):
            continue
        if path.is_dir():
            yield from files_below(path, ancestors | {here})
        else:
            yield path


def count_by_kind(passed_over: Counter[str]) -> str:
    """Such as "10 .dcm, 2 .txt". Files that are numbered in their suffix would make the list endless."""
    commonest = passed_over.most_common(8)
    counts = [f"{count:,} {kind}" for kind, count in commonest]
    if others := passed_over.total() - sum(count for _, count in commonest):
        counts.append(f"{others:,} of other kinds")
    return ", ".join(counts)


def describe_passed_over(folder: Path, passed_over: Counter[str], plural: str = "images") -> str:
    return f"Passed over in {folder}, as no readable {plural}: {count_by_kind(passed_over)}."
