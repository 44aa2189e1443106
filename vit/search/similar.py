"""`vit.similar`: for each query, the photos of a gallery that are most like it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vit.data.tables.options import TableOptions
from vit.data.tables.results import checked_out
from vit.data.tables.writing import table_writer
from vit.files import PathLike, destination, replacing, require_replaceable, require_writable, save_figure
from vit.search.embeddings import Embeddings, is_npz, read_embeddings, require_one_model
from vit.search.nearest import Match, nearest
from vit.training.watcher import Warner, Watcher

if TYPE_CHECKING:
    from torch import nn

    from vit.data.inputs import Sources

SAME_PHOTO = 0.98  # One photo's embeddings have at least this cosine, whatever the device and precision.


class Results(list[dict[str, Any]]):
    """For each query, {"query": its path, "matches": [{"path", "similarity"}, ...]}, the best match first."""

    errors: Sequence[str] = ()  # a line for each image that could not be read


def similar(
    query: "Sources | Embeddings",
    gallery: "Sources | Embeddings",
    top_k: int = 5,
    *,
    out: PathLike | None = None,
    sheet: PathLike | None = None,
    model: "PathLike | nn.Module | None" = None,
    images: PathLike | None = None,
    image_column: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    watcher: Watcher | None = None,
) -> Results:
    """Each query's `top_k` matches by cosine. They also go to the table `out` and the picture `sheet`.

    `query` and `gallery` are each an .npz, or what `vit.embed` takes or returns. A query is not its own match.
    `model` embeds the images. By default it is the one that made the other side, or else `vit.embed`'s.
    """
    watcher = watcher or Warner()
    if top_k < 1:
        raise ValueError("top_k must be 1 or more")
    table_path = None if out is None else _checked_table(destination(out), [query, gallery])
    sheet_path = None if sheet is None else _checked_sheet(destination(sheet), [query, gallery])

    queries = _read(query)
    photos = queries if _is_same(query, gallery) else _read(gallery)
    if not (isinstance(queries, Embeddings) and isinstance(photos, Embeddings)):
        from vit.search.sides import embed_images  # PyTorch is slow to import.

        table = TableOptions(images, image_column)
        queries, photos = embed_images(queries, photos, table, model, device, precision, watcher, sheet_path)
    elif model is not None or images or image_column:
        watcher.note("Both sides are embeddings already, so no model is run and no table is read.")
    _check_comparable(queries, photos, watcher)

    matches = search(queries, photos, top_k, watcher)
    results = Results(_record(queries.name(query), found, photos) for query, found in enumerate(matches))
    results.errors = list(dict.fromkeys([*queries.errors, *photos.errors]))
    if table_path:
        _write_table(table_path, results)
    if sheet_path:
        from vit.search.picture import draw_matches  # matplotlib is slow to import.

        save_figure(sheet_path, draw_matches(queries, photos, matches, watcher.note))
    return results


def search(queries: Embeddings, gallery: Embeddings, top_k: int, watcher: Watcher) -> list[list[Match]]:
    def is_itself(query: int, row: int, cosine: float) -> bool:
        """A copy of the query is a match like any other, since finding copies is one use of a search."""
        if queries is gallery and query == row:
            return True
        if query in queries.in_memory and queries.in_memory[query] is gallery.in_memory.get(row):
            return True
        return _is_one_photo(queries.name(query), gallery.name(row), cosine)

    advance = watcher.stage("Searching", len(queries.paths))
    matches = []
    for found in nearest(queries.embeddings, gallery.embeddings, top_k, is_itself):
        matches.append(found)
        advance()
    return matches


def _is_one_photo(first: str, second: str, cosine: float) -> bool:
    """Whether these are one file, however its path is spelt, or were one before the photos moved."""
    looks_the_same = cosine >= SAME_PHOTO
    has_same_name = os.path.basename(first) == os.path.basename(second)  # noqa: PTH119 (Path is slow)
    if not (looks_the_same or has_same_name):
        return False
    match os.path.isfile(first) + os.path.isfile(second):  # noqa: PTH113
        case 2:
            return Path(first).samefile(second)
        case 1:
            return looks_the_same and has_same_name
        case _:
            return looks_the_same and first == second


def _is_same(query: Any, gallery: Any) -> bool:
    are_paths = isinstance(query, str | os.PathLike) and isinstance(gallery, str | os.PathLike)
    return Path(query) == Path(gallery) if are_paths else query is gallery


def _read(source: Any) -> Any:
    return read_embeddings(destination(source)) if is_npz(source) else source


def _check_comparable(queries: Embeddings, gallery: Embeddings, watcher: Watcher) -> None:
    require_one_model(queries.model, queries.fingerprint, gallery)
    widths = queries.embeddings.shape[1], gallery.embeddings.shape[1]
    if widths[0] != widths[1]:
        raise ValueError(
            f"the query's embeddings have {widths[0]} numbers and the gallery's {widths[1]}, "
            "so they are from different models: embed both with one model"
        )
    if queries is not gallery and not (queries.fingerprint and gallery.fingerprint):
        watcher.note(
            "An .npz does not say which model made it. The search is right only if one model made both."
        )


def _record(query: str, matches: list[Match], gallery: Embeddings) -> dict[str, Any]:
    found = [{"path": gallery.name(row), "similarity": round(cosine, 6)} for row, cosine in matches]
    return {"query": query, "matches": found}


def _files_among(sources: Sequence[Any]) -> list[PathLike]:
    each = [item for source in sources for item in (source if isinstance(source, list | tuple) else [source])]
    return [item for item in each if isinstance(item, str | os.PathLike)]


def _checked_table(path: Path, sources: Sequence[Any]) -> Path:
    if path.suffix.lower() == ".png":
        raise ValueError(f"--out is for a table, a .csv or an .xlsx: for a picture, give --sheet {path}")
    return checked_out(path, _files_among(sources))


def _checked_sheet(path: Path, sources: Sequence[Any]) -> Path:
    if path.suffix.lower() != ".png":
        raise ValueError(f"cannot write {path}: the name of a contact sheet must end in .png")
    require_replaceable(path)
    require_writable(path, _files_among(sources))
    return path


def _write_table(path: Path, results: Results) -> None:
    header = ["query", "rank", "match", "similarity"]
    with replacing(path) as draft, table_writer(draft, path.suffix, header) as add_row:
        for result in results:
            for rank, match in enumerate(result["matches"], 1):
                add_row([result["query"], rank, match["path"], match["similarity"]])
