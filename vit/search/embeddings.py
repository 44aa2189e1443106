"""One vector for each image, and the .npz that holds them: plain arrays, with nothing pickled."""

import os
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from vit.files import replacing

SUFFIX = ".npz"
NOTES = ("model", "fingerprint", "folder")  # the arrays beside `paths` and `embeddings`
SAMPLE = 20  # paths that are tried, to find out where the photos of an .npz are now


@dataclass
class Embeddings:
    """Row i of `embeddings` belongs to `paths[i]`. An image that could not be read has no row."""

    paths: list[str] = field(repr=False)
    embeddings: np.ndarray = field(repr=False)  # (images, dim), in fp32
    model: str = ""  # its name on the hub or its folder, if it was given by name
    fingerprint: str = ""  # a hash of the model, which is the same wherever it is kept
    errors: list[str] = field(default_factory=list)  # a line for each image that could not be read
    folder: str = ""  # where relative paths start, if that is not the working folder
    # The rows that are PIL images.
    in_memory: dict[int, Image.Image] = field(default_factory=dict, repr=False)

    def name(self, row: int) -> str:
        """A path that works from the working folder."""
        return str(Path(self.folder, self.paths[row])) if self.folder else self.paths[row]


def require_one_model(name: str, fingerprint: str, other: Embeddings) -> None:
    """Refuse the model with this name and fingerprint, if `other` is known to come from another."""
    if not (fingerprint and other.fingerprint) or fingerprint == other.fingerprint:
        return
    first, second = (each or "a model that was given in Python" for each in (name, other.model))
    if name and other.model and Path(name).resolve() == Path(other.model).resolve():
        second = "another state of it"
    raise ValueError(
        f"embeddings from different models cannot be compared, and these are from {first} and {second}: "
        "embed both sides with one model"
    )


def is_npz(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == SUFFIX


def is_our_npz(path: Path) -> bool:
    """Whether it has the arrays of `write_embeddings`, and no others that a user may have added."""
    try:
        with zipfile.ZipFile(path) as file:
            return set(file.namelist()) == {f"{name}.npy" for name in ("paths", "embeddings", *NOTES)}
    except zipfile.BadZipFile:
        return path.stat().st_size == 0


def write_embeddings(path: Path, found: Embeddings) -> None:
    # Relative paths start in the working folder. Its full path would tell whoever gets the file about this computer.
    folder = "."
    with suppress(ValueError):  # On Windows, no relative path leads to another drive.
        folder = Path(os.path.relpath(Path.cwd(), path.parent.resolve())).as_posix()
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(
            file,
            paths=np.array(found.paths, dtype=str),
            embeddings=found.embeddings,
            model=found.model,
            fingerprint=found.fingerprint,
            folder=folder,
        )


def read_embeddings(path: Path) -> Embeddings:
    """One that was made elsewhere needs only `embeddings`. Without `paths`, its rows go by their numbers."""
    try:
        arrays = _read_arrays(path)
        vectors = _checked_vectors(arrays["embeddings"])
        paths = _texts(arrays.get("paths", np.arange(len(vectors))))
        if len(paths) != len(vectors):
            raise ValueError(f"it has {len(paths):,} paths for {len(vectors):,} embeddings")
        model, fingerprint, folder = ("".join(_texts(arrays.get(name, []))) for name in NOTES)
    except MemoryError:
        raise
    except Exception as error:  # zipfile and NumPy report damage with many types of exception.
        raise ValueError(f"cannot read {path}: {error}") from error

    beside = path.resolve().parent
    places = [beside / folder, Path.cwd(), beside] if folder else [Path.cwd(), beside]
    return Embeddings(
        paths, vectors, _find_model(model, places), fingerprint, folder=_find_folder(paths, places)
    )


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
    if not path.is_file():
        raise ValueError("no such file")
    if not zipfile.is_zipfile(path):
        raise ValueError("it is damaged, or was not written by numpy.savez")
    arrays = {}
    with path.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as file:
        if "embeddings" not in file:
            raise ValueError(f"it needs an array named embeddings, and has {', '.join(file) or 'none'}")
        for name in {"embeddings", "paths", *NOTES}.intersection(file):
            try:
                arrays[name] = np.asarray(file[name])
            except ValueError as error:
                if "pickle" not in str(error):
                    raise
                if name not in NOTES:  # A user's own notes may have these names, and are not needed.
                    dtype = "str" if name == "paths" else "float"
                    raise ValueError(
                        f"its {name} are pickled, and pickles are never opened: "
                        f"save them as numpy.array({name}, dtype={dtype})"
                    ) from error
    return arrays


def _checked_vectors(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "fiu" or array.ndim != 2 or array.size == 0:
        raise ValueError(
            f"its embeddings must be numbers with a row for each image, not {array.dtype} of shape {array.shape}"
        )
    with np.errstate(over="ignore", invalid="ignore"):
        vectors = array.astype(np.float32, copy=False)
        is_finite = np.isfinite(np.vecdot(vectors, vectors))
    if not is_finite.all():
        raise ValueError(f"row {is_finite.argmin()} of its embeddings has NaN, inf or too large a number")
    return vectors


def _texts(array: Any) -> list[str]:
    return [os.fsdecode(item) if isinstance(item, bytes) else str(item) for item in np.ravel(array).tolist()]


def _find_folder(paths: list[str], places: Sequence[Path]) -> str:
    """The first of the places that has the most photos. It is "" for the working folder, and if none has any."""
    sample = paths[:: max(1, len(paths) // SAMPLE)]
    counts = [sum(os.path.isfile(place / path) for path in sample) for place in places]  # noqa: PTH113
    best = places[counts.index(max(counts))].resolve()
    return "" if max(counts) == 0 or best == Path.cwd() else str(best)


def _find_model(name: str, places: Sequence[Path]) -> str:
    """A model's folder may be relative to the same places as the photos."""
    for place in places:
        if name and os.path.isdir(place / name):  # noqa: PTH112
            return str((place / name).resolve())
    return name
