"""Saying how the masks are read, so that a wrong guess is seen before training."""

from collections import Counter
from collections.abc import Iterator, Sequence

from vit.tasks.segment.data.census import Census, by_storage, totals
from vit.tasks.segment.data.inferring import is_binary
from vit.tasks.segment.data.listing import Listing
from vit.tasks.segment.data.reading import Readings
from vit.tasks.segment.data.values import spelled
from vit.tasks.segment.legend import IGNORE
from vit.text import first_few


def about_values(
    masks: Sequence[Census], readings: Readings, listing: Listing, is_for_a_model: bool
) -> Iterator[str]:
    """A trained model has settled what the values mean, so then only those that are left out are named."""
    meanings: dict[int, Counter[int]] = {}  # for each class, the pixels of each of its values
    unlisted: Counter[int] = Counter()
    for storage, group in by_storage(masks).items():
        reading = readings[storage]
        unlisted += reading.unlisted(group)
        for value, count in totals(group, reading.by_index).items():
            meanings.setdefault(reading.class_of(value), Counter())[value] += count
    ignored = meanings.pop(IGNORE, Counter())
    pixels = sum(mask.size[0] * mask.size[1] for mask in masks)

    if any(reading.rest != IGNORE for reading in readings.values()):
        yield (
            f"The masks number their objects one by one, so 0 is {listing.classes[0]} and all else is "
            f"{listing.classes[1]}. If the numbers are classes, name them in a classes.csv."
        )
        return
    if not is_for_a_model:
        yield from _about_classes(meanings, listing, is_binary(masks))
    if 255 in ignored:
        yield f'255 means "ignore" in these masks: {_amount(ignored.pop(255), pixels)} are left out of loss and score.'
        unlisted.pop(255, 0)
    if known := (ignored - unlisted).total():
        called = " or ".join(listing.voids) or "of no class"
        yield f"{_amount(known, pixels)} are {called}, and are left out of loss and score."
    if unlisted:
        values = first_few([spelled(value) if value else "0 (black)" for value, _ in unlisted.most_common()])
        yield (
            f"{_amount(unlisted.total(), pixels)} have a value that {listing.source} does not list, and are "
            f"left out of loss and score: {values}."
        )


def _about_classes(meanings: dict[int, Counter[int]], listing: Listing, has_two: bool) -> Iterator[str]:
    said = [
        f"{' or '.join(map(spelled, sorted(values)))} is {_called(listing.classes[number], values)}"
        for number, values in sorted(meanings.items())
    ]
    if all(part.endswith(" is a class") for part in said):
        yield f"Each value in the masks is a class: {first_few([part.split()[0] for part in said], 8)}."
    else:
        yield f"In the masks, {first_few(said, 8)}."
    if any(255 in values for values in meanings.values()):
        reason = "they have two classes" if has_two else "it is one of their grey levels or colours"
        yield f'255 is a class in these masks, and does not mean "ignore": {reason}.'


def about_training(splits: dict[str, list[set[int]]], classes: Sequence[str]) -> Iterator[str]:
    """`splits` has the classes that occur in each image."""
    if "train" not in splits:
        return
    present = {name: set().union(*images) for name, images in splits.items()}
    absent = [number for number in range(len(classes)) if number not in present["train"]]
    elsewhere = [number for number in absent if any(number in numbers for numbers in present.values())]
    if elsewhere:
        names = first_few([classes[number] for number in elsewhere])
        yield f"These classes occur only outside the train split, so they cannot be learned: {names}."
    if nowhere := [classes[number] for number in absent if number not in elsewhere]:
        yield f"These classes occur in no image: {first_few(nowhere)}."


def _called(name: str, values: Counter[int]) -> str:
    return "a class" if name in map(spelled, values) or name.startswith("#") else name


def _amount(count: int, pixels: int) -> str:
    return f"{count:,} pixels ({count / pixels:.2%})"
