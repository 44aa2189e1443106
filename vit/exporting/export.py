"""`vit.export`: write a draft, have the other library load it, compare, and only then give it its name."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Protocol

from vit.checkpoints import load
from vit.classifier import Classifier
from vit.exporting import folders, onnx, timm, transformers
from vit.exporting.checking import (
    MismatchError,
    hides_its_input,
    largest_difference,
    naming_failures,
    with_noisy_weights,
)
from vit.exporting.stock import InexpressibleError
from vit.exporting.tools import Reader, plain_copy, quietly, seeded
from vit.files import PathLike, destination, replacing, require_writable
from vit.registry import task_name, task_of


class Format(Protocol):
    """What the module of each format has."""

    LIBRARY: str  # the one that reads it

    def write(self, model: Classifier, path: Path) -> None:
        """What the format cannot express raises an InexpressibleError."""

    def read(self, path: Path, model: Classifier) -> Reader:
        """The export as its own library loads it."""

    def notes(self, model: Classifier) -> list[str]:
        """What a user must know that the files cannot say."""

    def usage(self, model: Classifier, path: str) -> list[str]:
        """A few lines of Python that use the export."""


FORMATS: dict[str, Format] = {"onnx": onnx, "timm": timm, "transformers": transformers}


class Exported(NamedTuple):
    path: Path
    format: str
    difference: float  # the largest that the check found between the model's outputs and the export's
    notes: list[str]
    usage: list[str]

    def record(self) -> dict[str, Any]:
        return self._asdict() | {"path": str(self.path)}

    def lines(self) -> list[str]:
        library = FORMATS[self.format].LIBRARY
        agreement = f"are within {self.difference:.1g} of" if self.difference else "equal"
        summary = f"Wrote {self.path}. In {library}, its outputs {agreement} the model's."
        return [summary, *self.notes, "To use it:", *(f"    {line}" for line in self.usage)]


def export(model: PathLike | Classifier, out: PathLike, format: str = "onnx") -> Exported:
    """Write a model, given by name, folder or module, as an ONNX file or as a folder for timm or transformers.

    The export is in fp32, with the labels and the preprocessing. It appears at `out` only once its own library
    has loaded it and given the model's outputs. It may replace an earlier export, and nothing else.
    """
    if format not in FORMATS:
        raise ValueError(f"unknown format {format!r}: choose from {', '.join(FORMATS)}")
    out = destination(out)
    if (
        isinstance(model, str | os.PathLike)
        and out.exists()
        and out.resolve() == destination(model).resolve()
    ):
        raise ValueError(f"{out} is the model itself: export it to another place")

    with _draft_of(out, format) as draft:
        whole = plain_copy(load(model) if isinstance(model, str | os.PathLike) else model)
        plain = whole.without_pretraining_parts()
        if reason := task_of(plain).no_export:
            raise ValueError(f"a model of the task {task_name(plain)} cannot be exported: {reason}")
        difference = _write_and_check(plain, format, draft)
        if hides_its_input(plain):
            with TemporaryDirectory(".partial", f".{out.name}.", draft.parent) as scratch:
                trial = Path(scratch, "trial") if draft.is_file() else Path(scratch)
                _write_and_check(with_noisy_weights(plain), format, trial)
    chosen = FORMATS[format]
    notes = chosen.notes(plain)
    if plain is not whole:
        notes = ["It is the encoder alone, without the parts that serve only pretraining.", *notes]
    return Exported(out, format, difference, notes, chosen.usage(plain, str(out)))


@contextmanager
def _draft_of(out: Path, format: str) -> Iterator[Path]:
    """A place that cannot be written is refused here, before the slow work."""
    is_file = format == "onnx"
    require_free = onnx.require_free if is_file else folders.require_free
    require_free(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    if is_file:
        require_writable(out)
    with replacing(out) if is_file else folders.replacing_folder(out) as draft:
        yield draft
        require_free(out)  # again, since an export takes a while


def _write_and_check(model: Classifier, format: str, path: Path) -> float:
    chosen = FORMATS[format]
    advice = "" if format == "onnx" else ": use --format onnx"
    try:
        with quietly(), seeded():
            chosen.write(model, path)
            with naming_failures():
                reader = chosen.read(path, model)
            return largest_difference(model, reader)
    except InexpressibleError as error:
        raise ValueError(f"the format {format} cannot express {error}{advice}") from error
    except MismatchError as error:
        raise ValueError(f"the export was discarded, since in {chosen.LIBRARY} {error}{advice}") from error
