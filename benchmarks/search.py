"""How long does a search of 100,000 embeddings take, and in how much memory, beside scikit-learn's brute force?

The embeddings are random, which makes no difference to an exact search. Both must find the same cosines.
"""

import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import typer
from sklearn.neighbors import NearestNeighbors

import vit
from benchmarks import everyday_tables
from benchmarks.report import RESULTS, save
from vit.cli.output import table
from vit.search.embeddings import Embeddings, write_embeddings

TOP_K = 5


def random_embeddings(name: str, count: int, dim: int, seed: int) -> Embeddings:
    vectors = np.random.default_rng(seed).standard_normal((count, dim), np.float32)
    return Embeddings([f"{name}/{row:07}.jpg" for row in range(count)], vectors, "random", "random")


def ours(queries: Embeddings, gallery: Embeddings) -> np.ndarray:
    results = vit.similar(queries, gallery, TOP_K)
    return np.array([[match["similarity"] for match in result["matches"]] for result in results])


def scikit_learn(queries: Embeddings, gallery: Embeddings) -> np.ndarray:
    index = NearestNeighbors(n_neighbors=TOP_K, algorithm="brute", metric="cosine").fit(gallery.embeddings)
    distances, _ = index.kneighbors(queries.embeddings)
    return 1 - distances


def median_seconds(call: Callable[[], object], rounds: int) -> float:
    times = []
    for _ in range(rounds):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def peak_megabytes(call: Callable[[], object]) -> float:
    """What the call allocates on top of the embeddings."""
    tracemalloc.start()
    call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def command_seconds(queries: Embeddings, gallery: Embeddings, rounds: int) -> float:
    """From starting Python to the last line printed, with both files read."""
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "queries.npz"), Path(folder, "gallery.npz")
        write_embeddings(files[0], queries)
        write_embeddings(files[1], gallery)
        command = [sys.executable, "-m", "vit", "similar", *map(str, files)]
        return median_seconds(partial(subprocess.check_output, command), rounds)


def main(
    rows: int = 100_000, dim: int = 384, queries: int = 1000, rounds: int = 5, out: Path = RESULTS
) -> None:
    gallery = random_embeddings("gallery", rows, dim, seed=0)
    runs: list[dict[str, Any]] = []
    for count in (1, queries):
        asked = random_embeddings("queries", count, dim, seed=1)
        np.testing.assert_allclose(ours(asked, gallery), scikit_learn(asked, gallery), atol=1e-5)
        for name, search in (("vit.similar", ours), ("scikit-learn", scikit_learn)):
            call = partial(search, asked, gallery)
            seconds = median_seconds(call, rounds)
            runs.append({"search": name, "queries": count, "seconds": seconds, "mb": peak_megabytes(call)})
        seconds = command_seconds(asked, gallery, rounds)
        runs.append({"search": "the whole command", "queries": count, "seconds": seconds, "mb": None})

    results = {"rows": rows, "dim": dim, "runs": runs}
    headings, cells = everyday_tables.search(results)
    table(headings, list(cells))
    save("search", results, out)


if __name__ == "__main__":
    typer.run(main)
