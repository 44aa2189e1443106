"""What each mask holds. All that is decided about a data set is decided from these counts."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vit.tasks.segment.data.pixels import Storage, opened_mask
from vit.tasks.segment.data.values import channels_of

MOST_VALUES = 300  # Only a file's commonest values are counted, since a JPEG has many thousands.
NOISE = 8  # In a JPEG, neighbours of one class differ by about so much.


@dataclass(frozen=True)
class Census:
    path: Path
    size: tuple[int, int]  # as stored
    orientation: int
    storage: Storage
    is_lossy: bool
    palette: tuple[int, ...]  # each index's value
    counts: Counter[int]  # the pixels of each of the commonest values, or indices
    flat: Counter[int]  # those of them that are like their neighbours, as the pixels along an edge are not
    digest: str  # of the pixels
    targets: tuple[int, ...] = ()  # If its edges are blended: the values that they are snapped to.

    def seen(self, by_index: bool = False) -> Counter[int]:
        return self.counts if by_index else self.through_palette(self.counts)

    def through_palette(self, counts: Counter[int]) -> Counter[int]:
        if not self.palette:
            return counts
        return added({self.palette[index]: count} for index, count in counts.items())


def take_census(path: Path) -> Census:
    counts: Counter[int] = Counter()
    flat: Counter[int] = Counter()
    with opened_mask(path) as pixels:
        digest = hashlib.sha256(str(pixels.size).encode())
        for top, bottom in pixels.strips():
            values = pixels.values(top, bottom, by_index=True)
            digest.update(values.tobytes())
            counts.update(count_values(values))
            flat.update(count_values(_flat_pixels(values, pixels.is_lossy)))
    return Census(
        path,
        pixels.size,
        pixels.orientation,
        pixels.storage,
        pixels.is_lossy,
        pixels.palette,
        Counter(dict(counts.most_common(MOST_VALUES))),
        Counter(dict(flat.most_common(MOST_VALUES))),
        digest.hexdigest(),
    )


def runs_of(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The value and the length of each run of equal pixels. A mask has far fewer runs than pixels."""
    values = values.ravel()
    starts = np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]]))
    return values[starts], np.diff(starts, append=len(values))


def count_values(values: np.ndarray) -> dict[int, int]:
    """The pixels of each of the commonest values."""
    if not values.size:
        return {}
    runs, lengths = runs_of(values)
    distinct, which = np.unique(runs, return_inverse=True)
    counts = np.bincount(which, lengths).astype(np.int64)
    commonest = np.argsort(-counts, kind="stable")[:MOST_VALUES]
    return dict(zip(distinct[commonest].tolist(), counts[commonest].tolist()))


def _flat_pixels(values: np.ndarray, is_lossy: bool) -> np.ndarray:
    if not is_lossy:
        here = values[:-1, :-1]
        return here[(here == values[1:, :-1]) & (here == values[:-1, 1:])]
    # JPEG smears a colour over several pixels, so the neighbours are two away, on all four sides.
    channels = channels_of(values).astype(np.int16)
    here = channels[:, 2:-2, 2:-2]
    around = channels[:, :-4, 2:-2], channels[:, 4:, 2:-2], channels[:, 2:-2, :-4], channels[:, 2:-2, 4:]
    is_flat = np.all([(np.abs(here - other) <= NOISE).all(axis=0) for other in around], axis=0)
    return values[2:-2, 2:-2][is_flat]


def added(counts: Iterable[dict[int, int]]) -> Counter[int]:
    total: Counter[int] = Counter()
    for each in counts:
        total.update(each)
    return total


def totals(masks: Sequence[Census], by_index: bool = False) -> Counter[int]:
    return added(mask.seen(by_index) for mask in masks)


def by_storage(masks: Sequence[Census]) -> dict[Storage, list[Census]]:
    """The commonest storage comes first."""
    storages = Counter(mask.storage for mask in masks).most_common()
    return {storage: [mask for mask in masks if mask.storage == storage] for storage, _ in storages}


def shared_palette(masks: Sequence[Census]) -> tuple[int, ...]:
    """The palette of those masks that have one, if they agree on it wherever they use it."""
    shown = {(index, mask.palette[index]) for mask in masks if mask.palette for index in mask.counts}
    palette = dict(shown)
    if not shown or len(palette) < len(shown):
        return ()
    # A file's palette may stop after the last index that it uses, and reads as black from there on.
    for other in {mask.palette for mask in masks if mask.palette}:
        if any(other[index] not in (value, 0) for index, value in shown):
            return ()
    first = next(mask.palette for mask in masks if mask.palette)
    return tuple(palette.get(index, value) for index, value in enumerate(first))
