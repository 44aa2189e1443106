"""The contact sheet of a search: each query in a frame, and beside it its matches."""

from collections.abc import Callable
from itertools import batched
from pathlib import Path

from matplotlib.figure import Figure

from vit.explain.sheet import Tile, contact_sheet
from vit.search.embeddings import Embeddings
from vit.search.nearest import Match

MATCHES_IN_A_ROW = 5
MOST_ROWS = 20


def draw_matches(
    queries: Embeddings, gallery: Embeddings, matches: list[list[Match]], note: Callable[[str], None]
) -> Figure:
    """As many of the first queries as fit."""
    rows: list[list[Tile | None]] = []
    shown = 0
    for query, found in enumerate(matches):
        tiles = [
            _tile(gallery, row, f"{rank}. similarity {cosine:.3f}")
            for rank, (row, cosine) in enumerate(found[: MOST_ROWS * MATCHES_IN_A_ROW], 1)
        ]
        first, *further = list(batched(tiles, MATCHES_IN_A_ROW)) or [()]
        if len(rows) + 1 + len(further) > MOST_ROWS:
            break
        rows.append([_tile(queries, query, "query", frame="C0"), *first])
        rows += [[None, *row] for row in further]
        shown += 1

    if missing := sum(tile.image is None for row in rows for tile in row if tile):
        note(
            f"{missing:,} places on the sheet are empty: those photos are not where they were when embedded."
        )
    title = "The most similar photos"
    if shown < len(matches):
        title += f", for the first {shown} of {len(matches):,} queries"
    return contact_sheet(rows, title)


def _tile(side: Embeddings, row: int, heading: str, frame: str | None = None) -> Tile:
    """The caption names the photo's folder too, which is often its class."""
    file = Path(side.name(row))
    image = side.in_memory.get(row) or (file if file.is_file() else None)
    return Tile(image, f"{heading}\n{Path(file.parent.name, file.name)}", frame)
