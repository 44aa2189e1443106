"""A photo may be stored on its side, with an EXIF tag that turns it upright. On which of the two was its mask drawn?"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from vit.data.images import ImageError, load_image, read_size, turned, turned_size
from vit.tasks.segment.data.census import Census
from vit.tasks.segment.data.pixels import opened_mask
from vit.tasks.segment.tiles import Size

MOST_COMPARED = 12
THUMBNAIL = (96, 96)


class Photo(NamedTuple):
    path: Path
    size: Size  # upright
    orientation: int


def read_photo_header(path: Path) -> Photo:
    return Photo(path, *read_size(path))


def possible_turns(photo: Photo, mask: Census) -> list[int]:
    """The orientations that would give the mask its photo's size. A mask's own tag is believed if it fits."""
    has_tag = mask.orientation in range(2, 9)
    turns = dict.fromkeys([mask.orientation, 1] if has_tag else [1, photo.orientation])
    fitting = [turn for turn in turns if turned_size(mask.size, turn) == photo.size]
    return fitting[:1] if has_tag else fitting


def choose_turns(photos: Sequence[Photo], masks: Sequence[Census], note: Callable[[str], None]) -> list[int]:
    """The orientation of each mask. Each must have a possible one."""
    options = [possible_turns(photo, mask) for photo, mask in zip(photos, masks)]
    untagged = [
        row
        for row, mask in enumerate(masks)
        if photos[row].orientation > 1 and mask.orientation not in range(2, 9)
    ]
    unclear = [row for row in untagged if len(options[row]) > 1]
    votes = {options[row] != [1] for row in untagged if len(options[row]) == 1}
    reason = "as their sizes show"
    on_stored = True in votes
    if unclear and len(votes) == 1:
        reason = "as the sizes show for some, which the others are taken to follow"
    elif unclear:
        gain = sum(_gain_from_turning(photos[row], masks[row]) for row in unclear[:MOST_COMPARED])
        on_stored = gain > 0
        reason = "judged by which way their outlines fit the photos, where the sizes cannot tell"
    turns = [each[-1] if on_stored else each[0] for each in options]
    if untagged:
        stored = sum(turns[row] > 1 for row in untagged)
        note(
            f"{len(untagged):,} images are turned or mirrored by an EXIF tag that their masks lack. "
            f"{len(untagged) - stored:,} of these masks were drawn on the upright image, and {stored:,} on the "
            f"stored pixels and are turned with it, {reason}."
        )
    return turns


def _gain_from_turning(photo: Photo, mask: Census) -> float:
    """How much more of the photo's variance the mask's classes explain once it is turned."""
    try:
        colours = np.asarray(load_image(photo.path).resize(THUMBNAIL), dtype=float).reshape(-1, 3)
    except ImageError:
        return 0  # It is listed with the others when all files are checked.
    with opened_mask(mask.path) as pixels:
        small = pixels.image.resize(THUMBNAIL, Image.Resampling.NEAREST)
        pixels.image = small
        values = pixels.values(0, small.height, by_index=True)
    colours -= colours.mean(axis=0)

    def explained(values: np.ndarray) -> float:
        _, classes, counts = np.unique(values.ravel(), return_inverse=True, return_counts=True)
        between = sum((np.bincount(classes, channel) ** 2 / counts).sum() for channel in colours.T)
        return between / max((colours**2).sum(), 1)

    # Without a clear gain, the mask stays as today's tools draw it.
    return explained(turned(values, photo.orientation)) - explained(values) - 0.005
