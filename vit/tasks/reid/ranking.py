"""The search that is scored: each query is compared with every photo of the gallery.

`measured` has a row for each photo: its "embedding", of unit length, and the columns of `columns_of`.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from vit.data.dataset import Split, natural_order
from vit.data.examples import Batch
from vit.data.held_out import identified
from vit.tasks.reid.data.sighting import NOBODY

ROLES = ("query", "gallery", "both")
QUERY, GALLERY, BOTH = range(len(ROLES))
NOT_KNOWN = -1  # the camera of a photo that names none, and the identity of a distractor
SIMILARITIES_AT_ONCE = 2**22  # 16 MB


def columns_of(split: Split) -> Batch:
    """Each photo's identity, camera, role and picture as numbers. A photo shares its picture with its copies."""
    if split.identity is None:
        (split,) = identified({"all": split}, frozenset()).values()
    sightings = split.annotated()
    return {
        "identity": _numbered(list(split.labels), missing=NOBODY),
        "camera": _numbered([sighting.camera for sighting in sightings], missing=""),
        "role": torch.tensor([ROLES.index(sighting.role) for sighting in sightings]),
        "picture": torch.tensor(split.identify().pictures, dtype=torch.int64),
    }


def _numbered(names: list[str], missing: str) -> torch.Tensor:
    numbers = {name: number for number, name in enumerate(natural_order(set(names) - {missing}))}
    return torch.tensor([numbers.get(name, NOT_KNOWN) for name in names])


class Ranking(NamedTuple):
    """One query against the photos of the gallery that count for it."""

    query: int  # its row
    rows: np.ndarray
    similarities: np.ndarray
    is_match: np.ndarray  # whether each shows the query's individual

    def first_match(self) -> int:
        """The rank of the best match, from 1. A wrong photo that ties with it comes before it."""
        best = self.similarities[self.is_match].max()
        return 1 + int((self.similarities[~self.is_match] >= best).sum())

    def average_precision(self) -> float:
        """The mean over the matches of: among the photos that are at least as similar, the share of matches.

        Photos that tie are counted together, so their order in the gallery cannot help.
        """
        matches = self.similarities[self.is_match]
        matches_so_far = count_at_least(matches, matches)
        photos_so_far = count_at_least(self.similarities, matches)
        return float((matches_so_far / photos_so_far).mean())

    def best_first(self) -> np.ndarray:
        """The places of its photos in the order of their ranks."""
        return np.lexsort((self.is_match, -self.similarities))


def count_at_least(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """For each bound, how many of the values reach it."""
    return len(values) - np.searchsorted(np.sort(values), bounds)


class Search:
    """It holds the similarities of only a few queries at a time."""

    def __init__(self, measured: Batch) -> None:
        self.embeddings = measured["embedding"].detach().float().cpu()
        self.identity = measured["identity"].cpu().numpy()
        self.camera = measured["camera"].cpu().numpy()
        self.picture = measured["picture"].cpu().numpy()
        role = measured["role"].cpu().numpy()
        self.queries = np.flatnonzero(role != GALLERY)
        self.gallery = np.flatnonzero(role != QUERY)
        # If no individual is ever found by a second camera, heeding the cameras would leave nothing to score.
        self.across_cameras = bool((self.camera != NOT_KNOWN).any()) and any(
            map(self._has_match_from_other_camera, self.queries.tolist())
        )

    def rankings(self, queries: np.ndarray | None = None) -> Iterator[Ranking]:
        """Of these rows, or else of all queries. One that has no match to find is skipped."""
        queries = self.queries if queries is None else queries
        gallery = self.embeddings[self.gallery]
        at_once = max(1, SIMILARITIES_AT_ONCE // max(1, len(gallery)))
        for start in range(0, len(queries), at_once):
            block = queries[start : start + at_once]
            # A broken embedding is like no other.
            similarities = (self.embeddings[block] @ gallery.T).nan_to_num_(nan=-1.0).numpy()
            for query, row in zip(block, similarities):
                is_match, is_copy, is_same_camera = self._compare(query)
                counts = ~is_copy
                if self.across_cameras:
                    counts &= ~(is_match & is_same_camera)
                if is_match[counts].any():
                    yield Ranking(int(query), self.gallery[counts], row[counts], is_match[counts])

    def _compare(self, query: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which photos of the gallery have the query's individual, its picture and its camera."""
        is_match = self.identity[self.gallery] == self.identity[query]
        is_copy = self.picture[self.gallery] == self.picture[query]
        is_same_camera = self.camera[self.gallery] == self.camera[query]
        return is_match, is_copy, is_same_camera & (self.camera[query] != NOT_KNOWN)

    def _has_match_from_other_camera(self, query: int) -> bool:
        is_match, is_copy, is_same_camera = self._compare(query)
        return bool((is_match & ~is_copy & ~is_same_camera).any())
