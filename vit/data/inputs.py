"""From what a user gives (files, folders, PIL images or tables) to the images to work on."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sized
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from PIL import Image

from vit.data.decoding import InMemory, Item, NoImage
from vit.data.finding import count_by_kind, describe_passed_over
from vit.data.medium import IMAGES, Medium
from vit.data.tables.options import SUFFIXES, TableOptions
from vit.files import PathLike

if TYPE_CHECKING:
    from vit.data.tables.listing import Listing

Source = PathLike | Image.Image
Sources = Source | Iterable[Source]


class Inputs(NamedTuple):
    # In order, and `str` of each is its name. It is a list, unless the sources came from an iterator.
    images: Iterable[Item]
    tables: "list[Listing]"  # If the sources are tables, `images` has one image for each of their rows.


def find_inputs(
    sources: Sources,
    table: TableOptions | None = None,
    note: Callable[[str], None] = lambda text: None,
    medium: Medium = IMAGES,
) -> Inputs:
    """Folders are searched at any depth, and `note` is told which other files they hold.

    A missing file or an empty folder keeps its place as a `NoImage`, so that it is reported and stops nothing.
    """
    table = table or TableOptions()
    sources = _several(sources)
    if not isinstance(sources, Sized):
        # An iterator may be endless, as a camera's frames are, so only its first item is looked at.
        remaining = iter(sources)
        first = list(islice(remaining, 1))
        sources = [*first, *remaining] if any(map(is_table, first)) else chain(first, remaining)

    if isinstance(sources, list) and sources and all(map(is_table, sources)):
        from vit.data.tables.listing import read_listings  # pandas is slow to import.

        paths = [Path(os.path.expanduser(source)) for source in sources]  # noqa: PTH111
        tables = [listing for path in paths for listing in read_listings(path, table)]
        listed = [image for listing in tables for image in listing.images]
        if listed and not table.images and not any(os.path.isfile(str(image)) for image in listed):  # noqa: PTH113
            note("No image of the table is found from the table's own folder. Give their folder as --images.")
        return Inputs(listed, tables)

    if table.images or table.image_column:
        raise ValueError(
            f"--images and --image-column go with a table ({', '.join(SUFFIXES)}), not with images"
        )
    images = _each_image(sources, note, medium)
    return Inputs(list(images) if isinstance(sources, list) else images, [])


def is_table(source: object) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    return os.fspath(source).lower().endswith(SUFFIXES) and not Path(source).is_dir()


def _several(sources: Sources) -> Iterable[Source]:
    """A list, or an iterator if that is what was given."""
    if isinstance(sources, str | os.PathLike | Image.Image):
        return [sources]
    is_array = getattr(sources, "ndim", 1) != 1
    if is_array or isinstance(sources, bytes) or not isinstance(sources, Iterable):
        raise _not_a_source(sources)
    return list(sources) if isinstance(sources, Sized) else sources


def _not_a_source(value: object) -> TypeError:
    kind = type(value).__name__
    advice = {
        "Tensor": " A tensor goes to the model itself: model(images).",
        "ndarray": " PIL.Image.fromarray makes a PIL image of an array.",
        "DataFrame": " Give its column of paths, or save it as a .csv.",
    }
    return TypeError(
        f"images must be files, folders, tables or PIL images, not {kind}.{advice.get(kind, '')}"
    )


def _each_image(sources: Iterable[Source], note: Callable[[str], None], medium: Medium) -> Iterator[Item]:
    for place, source in enumerate(sources):
        if isinstance(source, Image.Image):
            yield InMemory(os.fsdecode(getattr(source, "filename", "")) or f"image {place}", source)
        elif isinstance(source, str | os.PathLike):
            yield from _images_at(os.path.expanduser(source), note, medium)  # noqa: PTH111 (Path's own fails on ~a.png)
        else:
            raise _not_a_source(source)


def _images_at(name: str, note: Callable[[str], None], medium: Medium) -> list[Item]:
    path = Path(name)
    if not name or not path.exists():
        return [NoImage(name, "no such file or folder")]
    if not path.is_dir():
        return [name]

    passed_over: Counter[str] = Counter()
    found: list[Item] = [str(file) for file in medium.find(path, passed_over)]
    if not found:
        others = f", only other files: {count_by_kind(passed_over)}" if passed_over else ""
        return [NoImage(name, f"no {medium.plural} in this folder{others}")]
    if passed_over:
        note(describe_passed_over(path, passed_over, medium.plural))
    return found
