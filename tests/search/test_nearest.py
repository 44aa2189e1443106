import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vit.search.nearest import nearest


def vectors(count, dim=8, seed=0):
    chance = np.random.default_rng(seed)
    return (chance.normal(size=(count, dim)) * chance.uniform(0.1, 10, (count, 1))).astype(np.float32)


def unit(rows):
    return rows / np.linalg.norm(rows.astype(float), axis=1, keepdims=True)


@given(
    queries=st.integers(1, 12),
    rows=st.integers(1, 30),
    top_k=st.integers(1, 40),
    scores_at_once=st.integers(1, 200),
    skipped=st.sets(st.integers(0, 29)),
)
def test_it_finds_what_sorting_every_cosine_finds(queries, rows, top_k, scores_at_once, skipped, monkeypatch):
    monkeypatch.setattr("vit.search.nearest.SCORES_AT_ONCE", scores_at_once)
    asked, gallery = vectors(queries, seed=1), vectors(rows)
    found = list(nearest(asked, gallery, top_k, lambda query, row, cosine: row in skipped or row == query))
    assert len(found) == queries
    for query, cosines in enumerate(unit(asked) @ unit(gallery).T):
        expected = [row for row in np.argsort(-cosines) if row not in skipped | {query}][:top_k]
        assert [row for row, _ in found[query]] == expected
        assert [cosine for _, cosine in found[query]] == pytest.approx(cosines[expected], abs=1e-6)


def test_ties_keep_their_order_and_zeros_match_nothing():
    gallery = np.array([[0, 0], [2, 0], [-1, 0], [1, 0], [4, 0]], np.float32)
    right, zero = nearest(np.array([[3, 0], [0, 0]], np.float32), gallery, top_k=5)
    assert right == [(1, 1), (3, 1), (4, 1), (0, 0), (2, -1)]
    assert zero == [(row, 0) for row in range(5)]


def test_it_holds_one_block_of_scores_and_no_copy_of_the_gallery(monkeypatch):
    monkeypatch.setattr("vit.search.nearest.SCORES_AT_ONCE", 50_000)
    queries, gallery = vectors(200, dim=128), vectors(5000, dim=128)
    tracemalloc.start()
    count = sum(1 for _ in nearest(queries, gallery, 5))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 200 and peak < gallery.nbytes / 4
