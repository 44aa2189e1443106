"""Knowing a learned picture again after it was resized or recompressed, when the original is not at hand.

A record holds no pixels to confirm a match on. So a look is a perceptual hash four times as long as the one
that proposes copies, and only a picture that resembles no other in its data set has one.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from PIL import Image

DIGITS = 64  # hexadecimal ones, for 256 bits
BAND_DIGITS = 8
MOST_BITS_APART = 12  # Unrelated pictures are about 128 apart.
SMALLEST_SIDE = 64  # A smaller image has too little detail for so many bits.


def look_of(grey: Image.Image) -> str:
    """The empty string stands for no look."""
    import imagehash  # It is slow to import.

    if min(grey.size) < SMALLEST_SIDE:
        return ""
    return np.packbits(imagehash.phash(grey, hash_size=16).hash).tobytes().hex()


def distinctive(looks: Sequence[str], pictures: np.ndarray) -> np.ndarray:
    """The looks, without those that resemble another picture's, as the shots of a fixed camera do."""
    pictures_with = defaultdict(set)
    for look, picture in zip(looks, pictures):
        for band in _bands(look):
            pictures_with[band].add(picture)

    kept = np.array(looks, dtype=object)
    for row, look in enumerate(looks):
        if any(len(pictures_with[band]) > 1 for band in _bands(look)):
            kept[row] = ""
    return kept


def recognised(looks: np.ndarray, record: frozenset[str]) -> np.ndarray:
    """For each look, whether the record holds one that is nearly the same."""
    recorded_with = defaultdict(list)
    for entry in record:
        if len(entry) == DIGITS:
            for band in _bands(entry):
                recorded_with[band].append(entry)

    def is_recorded(look: str) -> bool:
        candidates = (entry for band in _bands(look) for entry in recorded_with.get(band, []))
        return any((int(look, 16) ^ int(entry, 16)).bit_count() <= MOST_BITS_APART for entry in candidates)

    return np.array([is_recorded(look) for look in looks], dtype=bool)


def _bands(look: str) -> list[tuple[int, str]]:
    """Two looks that are nearly the same almost always have one of these in common."""
    return [(start, look[start : start + BAND_DIGITS]) for start in range(0, len(look), BAND_DIGITS)]
