"""The classes of masks that come with no classes file."""

from collections.abc import Sequence

from vit.tasks.segment.data.census import Census, by_storage, shared_palette, totals
from vit.tasks.segment.data.listing import Listing
from vit.tasks.segment.data.values import COLOUR, SMALL, WHITES, are_numbers, colour_of, spelled
from vit.tasks.segment.legend import IGNORE, MOST_CLASSES

BINARY = ("background", "foreground")
MANY_OBJECTS = 16  # Fewer numbers than this are taken for classes, even if they run from 1 up in every mask.


def inferred_listing(masks: Sequence[Census]) -> Listing:
    by_index = reads_indices(masks)
    counts = totals(masks, by_index)
    if len(counts) < 2:
        raise ValueError(
            f"every pixel of every mask, such as {masks[0].path}, is {spelled(*counts)}: nothing is marked"
        )
    if is_binary(masks) or numbers_objects(masks):
        return Listing("the masks", BINARY, {0: 0, 255: 1})

    ignored = {255: IGNORE} if 255 in counts and are_numbers(counts) else {}
    black = black_of(masks, by_index)
    values = sorted(
        counts.keys() - ignored.keys(), key=lambda value: (value != black, colour_of(value), value)
    )
    _check_one_spelling(masks, by_index)
    if len(values) > MOST_CLASSES:
        busiest = max(masks, key=lambda mask: len(mask.counts))
        raise ValueError(
            f"the masks, such as {busiest.path}, have more than {MOST_CLASSES} different values. If each object "
            "has its own, give all objects of a class one value. If they are photos, they are not masks"
        )
    if len(values) == 2 and black not in values:
        values.sort(key=lambda value: -counts[value])
    has_colours = max(values) >= COLOUR
    names = [f"#{colour_of(value):06x}" if has_colours else str(value) for value in values]
    classes = BINARY if len(values) == 2 else tuple(names)
    table = {value: number for number, value in enumerate(values)} | ignored
    if has_colours:
        return Listing("the masks", classes, by_colour=table)
    return Listing("the masks", classes, by_number=table)


def reads_indices(masks: Sequence[Census]) -> bool:
    """Whether the palettes' indices say what is drawn, or else their colours. Other masks may agree with either."""
    others = totals([mask for mask in masks if not mask.palette])
    if not shared_palette(masks) or max(others, default=0) >= COLOUR:
        return False
    return not others or len(totals(masks, by_index=True)) <= len(totals(masks))


def black_of(masks: Sequence[Census], by_index: bool) -> int:
    """The value of black. It is 0, unless a palette has it elsewhere."""
    palette = shared_palette(masks) if by_index else ()
    used = totals([mask for mask in masks if mask.palette], by_index=True) if palette else {}
    blacks = [index for index in used if palette[index] == 0]
    return blacks[0] if len(blacks) == 1 and blacks != [255] else 0


def is_binary(masks: Sequence[Census]) -> bool:
    """Whether there is black and one other class, which is 1 in some files, perhaps, and 255 or red in others."""
    by_index = reads_indices(masks)
    unusual = set()
    has_black = False
    for group in by_storage(masks).values():
        black = black_of(group, by_index)
        counts = totals(group, by_index)
        marks = counts.keys() - {black}
        if any(len(mask.seen(by_index).keys() - {black}) > 1 for mask in group):
            return False
        if len(marks) > 1 and not marks <= WHITES:
            return False
        unusual |= marks - WHITES
        has_black |= black in counts
    return has_black and len(unusual) <= 1


def numbers_objects(masks: Sequence[Census]) -> bool:
    """Whether each object has a number of its own: 1, 2, 3 and so on, as far as each mask needs."""
    by_index = reads_indices(masks)
    numbers = [mask.seen(by_index) for mask in masks]
    marked = [sorted(counts.keys() - {0}) for counts in numbers if counts.keys() - {0}]
    if not marked or not any(0 in counts for counts in numbers):
        return False
    # Of a very busy mask, the census has only the largest objects.
    counted = [ids for ids in marked if ids[-1] < COLOUR and (len(ids) >= min(0.9 * ids[-1], MOST_CLASSES))]
    lengths = {len(ids) for ids in counted}
    if len(counted) < 0.9 * len(marked):
        return False
    return max(lengths) >= MOST_CLASSES or (
        max(lengths) >= MANY_OBJECTS and max(lengths) >= 1.5 * min(lengths)
    )


def _check_one_spelling(masks: Sequence[Census], by_index: bool) -> None:
    """With 1 and 2 in some files and red and green in others, nothing says which is which."""
    if are_numbers(totals(masks, by_index)):
        return
    marks = {mask.path: mask.seen(by_index).keys() - {0, 255} for mask in masks}
    small = [path for path, values in marks.items() if values and min(values) < SMALL]
    large = [path for path, values in marks.items() if values and max(values) >= SMALL]
    if small and large and set(small).isdisjoint(large):
        raise ValueError(
            f"{small[0]} holds class numbers, but {large[0]} holds colours or grey levels. "
            "Add a classes.csv that gives both for each class, under the header name,value,r,g,b"
        )
