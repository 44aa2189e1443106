"""JPEG and antialiasing invent values. Which were really drawn? Those that fill areas, and not only edges."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import combinations

import numpy as np

from vit.data.decoding import THREADS
from vit.tasks.segment.data.census import NOISE, Census, added, count_values, totals
from vit.tasks.segment.data.pixels import Storage, opened_mask
from vit.tasks.segment.data.snapping import NEAR, distance_from_blends, snapped
from vit.tasks.segment.data.values import COLOUR, SMALL, are_numbers, channels_of, spelled
from vit.text import first_few

FLAT_SHARE = 0.3  # At least this share of a drawn value's pixels are like their neighbours.
FEW = 16  # Up to this many values that fill no area may be classes of lines or dots, and not blends.
MOST_TARGETS = 64
ON_PEAKS = 0.75  # of the flat pixels. Masks in JPEG have over 0.9, and photos about 0.4.


def without_blends(masks: list[Census], listed: Collection[int], note: Callable[[str], None]) -> list[Census]:
    """The same masks, with those that have blends counted again as they will be read."""
    shaded = [mask for mask in masks if not mask.is_lossy and not _holds_numbers(mask)]
    drawn = _drawn_among_blends(shaded, listed)
    smoothed = [mask for mask in shaded if drawn and mask.seen().keys() - set(drawn)]
    lossy = [mask for mask in masks if mask.is_lossy]
    if not smoothed and not lossy:
        return masks

    if lossy and are_photos(lossy):
        raise ValueError(
            f"the masks, such as {lossy[0].path}, have as many shades as photos. "
            "If they are masks, save them again from their source, as PNG"
        )
    exact = drawn or _apart([value for value, _ in totals(shaded).most_common(MOST_TARGETS)])
    targets = _targets([*lossy, *smoothed], exact, listed)
    for blended, cause in ((lossy, "are compressed as JPEG or the like"), (smoothed, "have smoothed edges")):
        if blended:
            note(
                f"{len(blended):,} of the {len(masks):,} masks {cause}, which invents values. Each pixel is "
                f"snapped to one of {first_few(list(map(spelled, targets)), 8)}. Masks are exact as PNG, "
                "drawn and resized without smoothing."
            )
    with ThreadPoolExecutor(THREADS) as pool:
        again = {
            mask.path: mask for mask in pool.map(lambda mask: _recounted(mask, targets), lossy + smoothed)
        }
    return [again.get(mask.path, mask) for mask in masks]


def are_photos(lossy: Sequence[Census]) -> bool:
    """Compression blurs a mask's edges, but each area keeps its value. A photo's smooth parts pass through many."""
    if totals(lossy).total() < 0.2 * sum(math.prod(mask.size) for mask in lossy):
        return True  # Its commonest values are only a small part of it.
    flat = added(mask.flat for mask in lossy)
    if not (peaks := _peaks(flat)):
        return False
    is_on_peak = np.min([_distances(peak, list(flat)) for peak in peaks], axis=0) <= NOISE
    return bool(np.average(is_on_peak, weights=list(flat.values())) < ON_PEAKS)


def _holds_numbers(mask: Census) -> bool:
    """Numbers of classes, or 16 bits. Between these there are no shades."""
    values = mask.seen().keys() - {0, 255}
    return bool(values) and (max(values) < SMALL or 255 < max(values) < COLOUR)


def _drawn_among_blends(masks: Sequence[Census], listed: Collection[int]) -> list[int]:
    """The values that were drawn. It is empty if all were."""
    counts = totals(masks)
    # Small objects that are numbered 1, 2, 3… fill no area either, and must not pass for blends. Among blends,
    # the brightest value is the one that was drawn, and so it is the commonest.
    marks = [value for value, _ in counts.most_common() if value not in (0, 255)]
    if are_numbers(marks) and max(marks) < 200 and marks[0] != max(marks):
        return []
    flat = added(mask.through_palette(mask.flat) for mask in masks)
    areas = [value for value, _ in flat.most_common() if flat[value] >= FLAT_SHARE * counts[value]]
    edges = [value for value in counts.keys() - set(areas) if value not in listed]
    if len(edges) <= len(areas) or sum(counts[value] for value in edges) > counts.total() / 2:
        return []
    if len(edges) <= FEW and not all(_is_blend(value, areas) for value in edges):
        return []
    return _apart(areas[:MOST_TARGETS])


def _targets(masks: Sequence[Census], exact: list[int], listed: Collection[int]) -> tuple[int, ...]:
    """The values to snap to: the listed ones, those that fill areas, and `exact`, which lossless masks have."""
    flat = added(mask.flat for mask in masks if mask.is_lossy)
    found = _apart([*exact, *_peaks(flat)])
    counts = totals(masks)
    is_grey = all(_distances(value, [int(channels_of([value]).mean())])[0] <= NEAR for value in found)

    known = [value for value in listed if value == 0 or SMALL <= value <= 255 or value >= COLOUR]
    if is_grey and max(counts) < COLOUR:
        known = [value for value in known if value < COLOUR]
    if len(known) > MOST_TARGETS or any(0 < value < SMALL for value in listed if not is_grey):
        known = [value for value in known if value >= COLOUR or value in (0, 255)]
    # JPEG may leave black at 1 and white at 254.
    known += [end for end in (0, 255) if end not in exact and found and _distances(end, found).min() < 16]
    unknown = [value for value in found if not known or _distances(value, known).min() > NEAR]
    targets = sorted({*known, *unknown})

    if len(targets) < 2 and counts.keys() != {*targets}:  # Thin lines fill no area.
        base = targets[0] if targets else 0
        distances = _distances(base, list(counts))
        if distances.max() <= 2 * NEAR:
            raise ValueError(
                f"{masks[0].path}: compression has mixed up the classes, whose values are too alike. "
                "Save the masks again from their source, as PNG"
            )
        farthest = list(counts)[distances.argmax()]
        targets = sorted({base, 255 if base == 0 and farthest < COLOUR else farthest})
    return tuple(targets)


def _peaks(flat: Counter[int]) -> list[int]:
    """The commonest value of each cluster. Clusters of a few stray pixels are left out."""
    values = np.array([value for value, _ in flat.most_common()], dtype=np.int32)
    counts = np.array([count for _, count in flat.most_common()])
    peaks: list[int] = []
    while len(values) and len(peaks) < MOST_TARGETS:
        peak = int(values[0])
        is_near = _distances(peak, values) <= NEAR
        least = 1e-3 if _is_blend(peak, peaks) else 2e-5
        if counts[is_near].sum() >= max(FEW, least * flat.total()):
            peaks.append(peak)
        values, counts = values[~is_near], counts[~is_near]
    return peaks


def _apart(values: Sequence[int]) -> list[int]:
    """Without those that are near an earlier one."""
    kept: list[int] = []
    for value in values:
        if not kept or _distances(value, kept).min() > NEAR:
            kept.append(value)
    return kept


def _distances(value: int, others: np.ndarray | list[int]) -> np.ndarray:
    return np.linalg.norm(channels_of(others) - channels_of([value]), axis=0)


def _is_blend(value: int, drawn: Sequence[int]) -> bool:
    """Whether the value lies on the line between two of the drawn ones."""
    [point] = channels_of([value]).T
    pairs = combinations(channels_of(list(drawn[:FEW])).T, 2)
    return any(distance_from_blends(point, one, other) <= NEAR / 2 for one, other in pairs)


def _recounted(mask: Census, targets: tuple[int, ...]) -> Census:
    with opened_mask(mask.path) as pixels:
        counts = added(count_values(snapped(pixels, top, bottom, targets)) for top, bottom in pixels.strips())
    storage: Storage = "grey" if mask.storage == "grey" else "colour"
    return replace(mask, storage=storage, palette=(), counts=counts, targets=targets)
