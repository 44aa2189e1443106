"""Exact nearest neighbours by cosine, in memory that does not grow with the number of queries."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

SCORES_AT_ONCE = 2**24  # 64 MB

Match = tuple[int, float]  # a row of the gallery, and its cosine with the query


def nearest(
    queries: np.ndarray,
    gallery: np.ndarray,
    top_k: int,
    is_itself: Callable[[int, int, float], bool] = lambda query, row, cosine: False,
) -> Iterator[list[Match]]:
    """For each query in turn its `top_k` matches, the best first. Both arrays are (vectors, dim), in fp32.

    Of equal matches the earlier row comes first. A vector of zeros has the cosine 0 with every other.
    """
    # The scores are divided by the gallery's lengths, since a gallery of unit vectors would be a second copy.
    gallery_lengths = lengths(gallery)
    at_once = max(1, SCORES_AT_ONCE // max(gallery.shape))
    block_scores = np.empty((min(at_once, len(queries)), len(gallery)), np.float32)
    for start in range(0, len(queries), at_once):
        block = queries[start : start + at_once]
        cosines = np.matmul(block / lengths(block)[:, None], gallery.T, out=block_scores[: len(block)])
        cosines /= gallery_lengths
        for query, scores in enumerate(cosines, start):
            ranked = _best_first(scores, top_k + 1)
            yield list(islice((match for match in ranked if not is_itself(query, *match)), top_k))


def lengths(vectors: np.ndarray) -> np.ndarray:
    """Each row's length, but 1 in the place of 0."""
    found = np.sqrt(np.vecdot(vectors, vectors))
    return np.where(found > 0, found, 1)


def _best_first(scores: np.ndarray, likely: int) -> Iterator[Match]:
    """All rows in order. Only the `likely` best are sorted, and more only if more are asked for."""
    given = 0
    while given < len(scores):
        count = min(max(likely, 2 * given), len(scores))
        lowest = np.partition(scores, -count)[-count]
        rows = np.flatnonzero(scores >= lowest)
        rows = rows[np.argsort(-scores[rows], kind="stable")]
        for row in rows[given:]:
            yield int(row), max(-1.0, min(1.0, float(scores[row])))  # Rounding can give 1.0000001.
        given = len(rows)
