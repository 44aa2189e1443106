"""Matching what the masks hold with a listing of the classes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from vit.tasks.segment.data.census import Census, by_storage, shared_palette, totals
from vit.tasks.segment.data.inferring import black_of, is_binary, numbers_objects, reads_indices
from vit.tasks.segment.data.listing import Listing, first_values
from vit.tasks.segment.data.pixels import Storage
from vit.tasks.segment.data.values import COLOUR, are_numbers, colour_of, spelled
from vit.tasks.segment.legend import IGNORE, Legend
from vit.text import first_few


@dataclass(frozen=True)
class Reading:
    """How masks of one storage turn into class numbers."""

    table: dict[int, int]  # a value -> a class, or IGNORE
    by_index: bool = False
    rest: int = IGNORE  # for the values that the table lacks

    def class_of(self, value: int) -> int:
        return self.table.get(value, self.rest)

    def unlisted(self, masks: Sequence[Census]) -> Counter[int]:
        counts = totals(masks, self.by_index) if self.rest == IGNORE else Counter()
        return Counter({value: count for value, count in counts.items() if value not in self.table})

    def renumbered(self, numbers: Sequence[int]) -> "Reading":
        new = dict(enumerate(numbers)) | {IGNORE: IGNORE}
        return Reading({value: new[old] for value, old in self.table.items()}, self.by_index, new[self.rest])


Readings = dict[Storage, Reading]  # The commonest storage comes first.


def choose_readings(masks: Sequence[Census], listing: Listing) -> Readings:
    """For each storage, the reading that accounts for the most pixels."""
    if readings := _as_two_classes(masks, listing):
        return readings
    readings = {}
    for storage, group in by_storage(masks).items():
        candidates = _candidates(group, listing, reads_indices(masks))
        readings[storage] = min(candidates, key=lambda reading: reading.unlisted(group).total())
        _check_fit(group, readings[storage], listing, is_all=len(group) == len(masks))
    return readings


def _as_two_classes(masks: Sequence[Census], listing: Listing) -> Readings:
    """Black is one class and all else is the other, if the masks and the listing both say so."""
    dark = listing.by_colour.get(0, listing.by_number.get(0, IGNORE))
    if len(listing.classes) != 2 or dark == IGNORE:
        return {}
    by_index = reads_indices(masks)
    if not is_binary(masks):
        several = len(totals(masks, by_index).keys() - {0, 255}) > 1
        has_objects = numbers_objects(masks) or (listing.names_one_class and several)
        reading = Reading({0: dark, 255: 1 - dark}, by_index, rest=1 - dark)
        return dict.fromkeys(by_storage(masks), reading) if has_objects else {}
    meanings = {listing.by_number.get(value) for value in totals(masks, by_index)}
    if {IGNORE, 1 - dark} <= meanings:  # The listing tells 1 from 255.
        return {}
    readings = {}
    for storage, group in by_storage(masks).items():
        black = black_of(group, by_index)
        marks = [value for value, _ in totals(group, by_index).most_common() if value != black] or [255]
        readings[storage] = Reading({black: dark} | dict.fromkeys(marks, 1 - dark), by_index)
    return readings


def _candidates(group: Sequence[Census], listing: Listing, prefers_indices: bool) -> Iterator[Reading]:
    """The likeliest comes first."""
    if group[0].storage != "grey" and listing.by_colour:
        yield Reading(listing.by_colour)
    ways = [False]
    if shared_palette(group):
        ways = [True, False] if prefers_indices else [False, True]
    for by_index in ways:
        yield Reading(listing.by_number, by_index)
    yield Reading(listing.by_colour)

    # One side may count 0, 1, 2 where the other has the grey levels 0, 128, 255.
    listed = sorted(value for value, number in listing.by_number.items() if (value, number) != (255, IGNORE))
    for by_index in ways:
        found = sorted(totals(group, by_index))
        if are_numbers(found) and not are_numbers(listed):
            numbers = {place: listing.by_number[value] for place, value in enumerate(listed)}
            yield Reading(numbers | {255: IGNORE}, by_index)
        elif (
            are_numbers(listed)
            and not are_numbers(found)
            and len(found) == len(listed)
            and found[-1] < COLOUR
        ):
            yield Reading({value: listing.by_number[own] for value, own in zip(found, listed)}, by_index)


def _check_fit(group: Sequence[Census], reading: Reading, listing: Listing, is_all: bool) -> None:
    """A few unlisted values are slips of the brush. But if nothing other than black is listed, the listing is wrong."""
    counts = totals(group, reading.by_index)
    unlisted = reading.unlisted(group)
    marks = {value for value in counts if reading.class_of(value) != IGNORE} - {0}
    strange = unlisted.keys() - ({0} if is_all and not marks else {0, 255})
    if strange and (not marks or sum(unlisted[value] for value in strange) > counts.total() / 2):
        example = next(mask for mask in group if strange & mask.seen(reading.by_index).keys())
        found = first_few([spelled(value) for value, _ in unlisted.most_common()])
        listed = first_few([spelled(value) for value in listing.by_colour or listing.by_number])
        raise ValueError(
            f"the masks, such as {example.path}, hold {found}, but {listing.source} has {listed}. "
            "A classes.csv beside the masks must give each class's name with its value, or with its r,g,b"
        )


def legend_of(masks: Sequence[Census], readings: Readings, listing: Listing) -> Legend:
    """It spells the classes as most of the masks do."""
    storage, reading = next(iter(readings.items()))
    group = by_storage(masks)[storage]
    values = first_values(reading.table, len(listing.classes))
    ignored = [value for value, _ in totals(group, reading.by_index).most_common()]
    ignored = [
        value for value in dict.fromkeys([*ignored, *reading.table]) if reading.class_of(value) == IGNORE
    ]
    if max(values) >= COLOUR:
        colours = tuple(map(colour_of, values))
        return Legend("colour", colours, colours, tuple(map(colour_of, ignored)))
    numbers = tuple(value for value in ignored if value < COLOUR)
    if reading.by_index and max(values) <= 255 and (palette := shared_palette(group)):
        return Legend("palette", values, tuple(colour_of(palette[index]) for index in values), numbers)
    return Legend("grey", values, listing.colours(), numbers)
