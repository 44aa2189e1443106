"""The classes and what stands for each, according to a classes file or to a trained model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vit.data.names import label_key
from vit.tasks.segment.data.census import Census, shared_palette, totals
from vit.tasks.segment.data.class_files import Entry
from vit.tasks.segment.data.values import colour_of, spelled, value_of
from vit.tasks.segment.legend import IGNORE, MOST_CLASSES, Legend, is_no_class

BACKGROUNDS = {"background", "bg", "backgrounds"}


@dataclass(frozen=True)
class Listing:
    source: str  # for messages
    classes: tuple[str, ...]
    by_number: dict[int, int] = field(default_factory=dict)  # a grey level or an index -> a class, or IGNORE
    by_colour: dict[int, int] = field(default_factory=dict)  # a colour's value -> a class, or IGNORE
    voids: tuple[str, ...] = ()  # the names of the classes that are ignored
    names_one_class: bool = False  # and no value for it, so it is all that is not background

    def colours(self) -> tuple[int, ...]:
        first = first_values(self.by_colour, len(self.classes))
        return tuple(map(colour_of, first))


def first_values(table: dict[int, int], classes: int) -> tuple[int, ...]:
    """Each class's first value in the table. It is empty unless every class has one."""
    first = {number: value for value, number in reversed(table.items()) if number != IGNORE}
    return tuple(first[number] for number in range(classes)) if len(first) == classes else ()


def is_background(name: str) -> bool:
    """LabelMe writes _background_. But BG2 is a class of its own."""
    return "".join(filter(str.isalnum, name.casefold())) in BACKGROUNDS


def listing_of_model(classes: Sequence[str], legend: Legend | None) -> Listing:
    numbers = {number: number for number in range(len(classes))} | {IGNORE: IGNORE}
    if legend is None:
        return Listing("the model", tuple(classes), numbers)
    own = dict.fromkeys(legend.ignored, IGNORE) | {
        value: number for number, value in enumerate(legend.values)
    }
    if legend.kind == "colour":
        return Listing(
            "the model", tuple(classes), numbers, {value_of(colour): own[colour] for colour in own}
        )
    colours = {value_of(colour): number for number, colour in enumerate(legend.colours)}
    return Listing("the model", tuple(classes), own, colours if len(colours) == len(classes) else {})


def listing_of_file(
    path: Path, entries: list[Entry], masks: Sequence[Census], model: Listing | None
) -> Listing:
    """What a file leaves open is settled by a trained model if there is one, since a few masks could mislead."""
    is_bare = entries[0].is_bare
    objects = [entry.name for entry in entries if not is_background(entry.name)]
    names_one_class = is_bare and len(objects) == 1
    if model and is_bare and not names_one_class:
        learned = [name for name in model.classes if not is_background(name)]
        if learned == [name for name in objects if not is_no_class(name)]:
            return model
    if is_bare:
        entries = _numbered([entry.name for entry in entries], masks)
    entries = _with_background(entries, masks, model)
    ordered = sorted(entries, key=lambda entry: not is_background(entry.name))

    names = {label_key(entry.name): entry.name for entry in reversed(entries)}
    keys = list(dict.fromkeys(label_key(entry.name) for entry in ordered if not is_no_class(entry.name)))
    if not 2 <= len(keys) <= MOST_CLASSES:
        raise ValueError(f"{path} must list from 2 to {MOST_CLASSES} classes, and has {len(keys):,}")
    voids = tuple(name for name in names.values() if is_no_class(name))
    listing = Listing(
        str(path), tuple(names[key] for key in keys), voids=voids, names_one_class=names_one_class
    )
    for name, number, colour in entries:
        meaning = IGNORE if is_no_class(name) else keys.index(label_key(name))
        shade = None if colour is None else value_of(colour)
        if number is not None and listing.by_number.setdefault(number, meaning) != meaning:
            raise ValueError(f"{path}: {name!r} and another class both have the value {number}")
        if shade is not None and listing.by_colour.setdefault(shade, meaning) != meaning and number is None:
            raise ValueError(f"{path}: {name!r} and another class both have the colour {spelled(shade)}")
    if not listing.colours():  # Some share a colour, so only their numbers tell them apart.
        listing.by_colour.clear()
    if not listing.by_number:  # In masks that hold numbers, 0 then stands for the file's first class.
        for number, entry in enumerate(entries):
            listing.by_number[number] = listing.by_colour[value_of(entry.colour or 0)]
    return listing


def _numbered(names: list[str], masks: Sequence[Census]) -> list[Entry]:
    """A bare list counts from 0, or from 1 if it leaves out the background."""
    highest = max(totals(masks, by_index=True).keys() - {255}, default=0)
    if names[0] == "__ignore__":  # LabelMe counts from -1.
        return [Entry(name, number % 256) for number, name in enumerate(names, start=-1)]
    begins_at_0 = is_background(names[0]) or is_no_class(names[0])
    start = 1 if not begins_at_0 and (len(names) == 1 or highest == len(names)) else 0
    return [Entry(name, number) for number, name in enumerate(names, start)]


def _with_background(entries: list[Entry], masks: Sequence[Census], model: Listing | None) -> list[Entry]:
    """A file may list only the objects. Ignoring all around them would teach a model to see them everywhere."""
    has_numbers, has_colours = entries[0].number is not None, entries[0].colour is not None
    background = Entry("background", 0 if has_numbers else None, 0 if has_colours else None)
    is_alone = sum(not is_no_class(entry.name) for entry in entries) == 1
    if is_alone:  # Then "unlabeled" in black is all that is not the object.
        entries = [entry for entry in entries if not (is_no_class(entry.name) and 0 in entry[1:])]
    if any(0 in entry[1:] or is_background(entry.name) for entry in entries):
        return entries
    [(commonest, _)] = totals(masks, by_index=not has_colours and bool(shared_palette(masks))).most_common(1)
    has_background = any(map(is_background, model.classes)) if model else commonest == 0
    return [background, *entries] if is_alone or has_background else entries
