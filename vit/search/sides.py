"""The two sides of a search, the query and the gallery, when one or both are still images."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from torch import nn

from vit.checkpoints.source import CheckpointError
from vit.data.decoding import Item
from vit.data.inputs import is_table
from vit.data.tables.options import TableOptions
from vit.defaults import DEFAULT_BACKBONE
from vit.files import PathLike
from vit.search.embed import Embedder, images_in
from vit.search.embeddings import Embeddings, require_one_model
from vit.training.watcher import Watcher


def embed_images(
    query: Any,
    gallery: Any,
    table: TableOptions,
    model: PathLike | nn.Module | None,
    device: str,
    precision: str,
    watcher: Watcher,
    sheet: Path | None,
) -> tuple[Embeddings, Embeddings]:
    """Both sides as embeddings. Whatever can be refused is refused before the first image is embedded."""
    sides = [query] if query is gallery else [query, gallery]
    made = next((side for side in sides if isinstance(side, Embeddings)), None)
    # With a table on one side, its options are not meant for a folder on the other.
    for_images = TableOptions() if any(map(is_table, sides)) else table
    inputs = [
        None if side is made else images_in(side, table if is_table(side) else for_images, watcher)
        for side in sides
    ]

    if made is None:
        embedder = Embedder(DEFAULT_BACKBONE if model is None else model, device, precision, watcher)
    else:
        embedder = _embedder_to_match(made, model, device, precision, watcher)
    embedded = [
        side if found is None else embedder.embed(_without_sheet(found.images, sheet))
        for side, found in zip(sides, inputs)
    ]
    return embedded[0], embedded[-1]


def _without_sheet(images: Iterable[Item], sheet: Path | None) -> list[Item]:
    """The last search may have drawn its sheet into the folder that is searched."""
    if sheet is None:
        return list(images)
    return [
        image
        for image in images
        if not (str(image).endswith(sheet.name) and Path(str(image)).resolve() == sheet.resolve())
    ]


def _embedder_to_match(
    made: Embeddings, model: PathLike | nn.Module | None, device: str, precision: str, watcher: Watcher
) -> Embedder:
    if model is not None:
        embedder = Embedder(model, device, precision, watcher)
    elif not (made.model and made.fingerprint):
        raise ValueError(
            "the embeddings do not say which model made them: give it as --model, to embed the images"
        )
    else:
        try:
            embedder = Embedder(made.model, device, precision, watcher)
        except CheckpointError as error:
            raise CheckpointError(
                f"{error}. It made the embeddings: if it has moved, give --model"
            ) from error
    require_one_model(embedder.name, embedder.fingerprint, made)
    return embedder
