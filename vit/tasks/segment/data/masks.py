"""From pairs of files to truths: every mask is counted, and then all are read in one way."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from vit.data.dataset import DataError
from vit.data.decoding import THREADS
from vit.data.images import ImageError
from vit.data.names import label_key, split_named
from vit.tasks.segment.data.blends import without_blends
from vit.tasks.segment.data.census import Census, take_census
from vit.tasks.segment.data.class_files import Entry, find_class_files, read_class_file
from vit.tasks.segment.data.inferring import inferred_listing
from vit.tasks.segment.data.knowing import are_made_up, report_unknown
from vit.tasks.segment.data.listing import Listing, is_background, listing_of_file, listing_of_model
from vit.tasks.segment.data.mask_file import MaskFile
from vit.tasks.segment.data.pairs import Pair
from vit.tasks.segment.data.reading import Readings, choose_readings, legend_of
from vit.tasks.segment.data.telling import about_values
from vit.tasks.segment.data.turning import Photo, choose_turns, possible_turns, read_photo_header
from vit.tasks.segment.data.values import value_of
from vit.tasks.segment.legend import IGNORE, Legend

Note = Callable[[str], None]


def read_masks(
    root: Path,
    pairs: Sequence[Pair],
    problems: Sequence[str],
    note: Note,
    classes: Sequence[str] | None = None,
    legend: Legend | None = None,
) -> list[MaskFile]:
    """A truth for each pair. `problems` were found in pairing, and are reported with the masks' own."""
    file, entries = _class_file(root, pairs)
    photos, masks = _surveyed(pairs, problems)
    model = listing_of_model(classes, legend) if classes else None
    masks = without_blends(masks, _listed_values(entries, model), note)

    listing = listing_of_file(file, entries, masks, model) if file else None
    if model and not (listing and _goes_by_name(listing, model)):
        listing = model
    listing = listing or inferred_listing(masks)
    readings = choose_readings(masks, listing)
    for text in about_values(masks, readings, listing, is_for_a_model=model is not None):
        note(text)

    if model:
        readings = _by_name(readings, listing, model, note)
        legend = legend or Legend("grey", tuple(range(len(model.classes))))
    else:
        legend = legend_of(masks, readings, listing)
    turns = choose_turns(photos, masks, note)
    return [
        MaskFile((model or listing).classes, legend, photo.size, mask, readings[mask.storage], turn)
        for photo, mask, turn in zip(photos, masks, turns)
    ]


def _class_file(root: Path, pairs: Sequence[Pair]) -> tuple[Path | None, list[Entry]]:
    """It lies anywhere from the root down to the masks. If the root is one split, it may lie beside that."""
    folders = {
        folder for parent in {pair.mask.parent for pair in pairs} for folder in (parent, *parent.parents)
    }
    inside = sorted(
        (folder for folder in folders if folder.is_relative_to(root)), key=lambda f: (len(f.parts), f)
    )
    beside = [root.absolute().parent] if split_named(root.absolute().name) else []
    files = find_class_files([*inside, *beside])
    if not files:
        return None, []
    # A bare list of names often lies beside the full table.
    read = {file: read_class_file(file) for file in files}
    full = {file: entries for file, entries in read.items() if not entries[0].is_bare} or read
    (first, entries), *others = full.items()
    for other, theirs in others:
        if set(theirs) != set(entries):
            raise ValueError(f"{first} and {other.name} both list the classes, and differ: keep one of them")
    return first, entries


def _surveyed(pairs: Sequence[Pair], problems: Sequence[str]) -> tuple[list[Photo], list[Census]]:
    with ThreadPoolExecutor(THREADS) as pool:
        results = list(pool.map(_survey, pairs))
    if problems := [*problems, *(result for result in results if isinstance(result, str))]:
        raise DataError("some images and masks cannot be used", problems)
    surveys = [result for result in results if not isinstance(result, str)]
    return [photo for photo, _ in surveys], [mask for _, mask in surveys]


def _survey(pair: Pair) -> tuple[Photo, Census] | str:
    """The photo's header and the mask's census, or else what is wrong with the pair."""
    try:
        photo, mask = read_photo_header(pair.image), take_census(pair.mask)
    except ImageError as error:
        return str(error)
    if not possible_turns(photo, mask):
        (height, width), (rows, columns) = photo.size, mask.size
        return f"{pair.mask}: it is {columns}×{rows} pixels, but {pair.image.name} is {width}×{height}"
    return photo, mask


def _listed_values(entries: Sequence[Entry], model: Listing | None) -> set[int]:
    if model and not entries:
        return {
            value for table in (model.by_number, model.by_colour) for value in table if table[value] != IGNORE
        }
    numbers = {entry.number for entry in entries if entry.number is not None}
    return numbers | {value_of(entry.colour) for entry in entries if entry.colour is not None}


def _goes_by_name(listing: Listing, model: Listing) -> bool:
    """A model that was trained without a classes file has made up its names, so then the values count."""
    known = set(map(label_key, model.classes))
    shares_a_name = any(label_key(name) in known for name in listing.classes if not is_background(name))
    return shares_a_name or not (are_made_up(model.classes) or are_made_up(listing.classes))


def _by_name(readings: Readings, listing: Listing, model: Listing, note: Note) -> Readings:
    """The same readings, with the model's numbers for the classes."""
    if listing is model:
        return readings
    known = {label_key(name): number for number, name in enumerate(model.classes)}
    backgrounds = [number for number, name in enumerate(model.classes) if is_background(name)]
    known |= {
        label_key(name): backgrounds[0] for name in listing.classes if backgrounds and is_background(name)
    }
    numbers = [known.get(label_key(name), IGNORE) for name in listing.classes]
    unknown = [name for name, number in zip(listing.classes, numbers) if number == IGNORE]
    objects = [name for name in listing.classes if not is_background(name)]
    report_unknown(unknown, objects, model.classes, note)
    return {storage: reading.renumbered(numbers) for storage, reading in readings.items()}
