"""Whom image files show, of the individuals that a model knows."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor

from vit.data.inputs import Inputs
from vit.model import Classifier
from vit.speed.acceleration import unwrapped
from vit.tasks.classify.predict import answer_each
from vit.tasks.reid.naming import UNKNOWN, Candidate, most_similar, name_of


class Result(NamedTuple):
    path: str
    individual: str | None  # None if no known individual is similar enough
    candidates: list[Candidate]  # the most similar first; empty if the file could not be read
    error: str | None = None

    def record(self) -> dict[str, Any]:
        candidates = [candidate._asdict() for candidate in self.candidates]
        return {"path": self.path, "individual": self.individual, "candidates": candidates}

    def lines(self) -> list[str]:
        verdict = self.individual or f"{UNKNOWN} (none of these is similar enough)"
        similar = [f"  {similarity:6.3f}  {individual}" for individual, similarity in self.candidates]
        return [f"{self.path}: {verdict}", *similar]

    def columns(self) -> dict[str, Any]:
        cells: dict[str, Any] = {"predicted": self.individual or UNKNOWN}
        for rank, (individual, similarity) in enumerate(self.candidates, start=1):
            suffix = f"_{rank}" if rank > 1 else ""
            cells[f"nearest{suffix}"] = individual
            cells[f"similarity{suffix}"] = round(similarity, 6)
        return cells


def identify_files(
    model: Classifier, inputs: Inputs, top_k: int, batch_size: int | None, precision: str
) -> Iterator[Result]:
    own = unwrapped(model)
    _require_known(own)
    answers = answer_each(model, inputs.images, partial(results_of, own, top_k=top_k), batch_size, precision)
    return (
        result._replace(path=name) if result else Result(name, None, [], error)
        for name, result, error in answers
    )


def results_of(model: Classifier, embeddings: Tensor, top_k: int) -> list[Result]:
    """A result for each embedding, still without a path."""
    _require_known(model)
    threshold = model.config.threshold
    return [Result("", name_of(found, threshold), found) for found in most_similar(model, embeddings, top_k)]


def _require_known(model: Any) -> None:
    if not model.known.any():
        raise ValueError(
            "this model knows no individuals, since it learns their embeddings when a run ends: "
            "finish the run with `vit train --resume`, or search with `vit similar`"
        )
