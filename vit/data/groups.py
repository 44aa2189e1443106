"""Rows that belong together, such as a patient's photos or the copies of one picture."""

from collections.abc import Sequence

import numpy as np


def join_pairs(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A number for each of `count` rows. `first[i]` and `second[i]` get the same, however long the chain."""
    from scipy.sparse import coo_array  # SciPy is slow to import.
    from scipy.sparse.csgraph import connected_components

    ties = coo_array((np.ones(len(first)), (first, second)), (count, count))
    return connected_components(ties, directed=False)[1]


def join_groups(*keys: Sequence[str] | np.ndarray) -> np.ndarray:
    """A number for each row. Rows that share any key get the same, however long the chain between them."""
    rows = np.arange(len(keys[0]))
    ends = []
    for key in keys:
        _, first, which = np.unique(np.asarray(key), return_index=True, return_inverse=True)
        ends.append(first[which])  # Each row is tied to the first that has its key.
    return join_pairs(len(rows), np.tile(rows, len(keys)), np.hstack(ends))
