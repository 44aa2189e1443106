"""The scores of a search: mean average precision, and how often a match is among the first k photos."""

from typing import Any

import numpy as np

from vit.data.dataset import Split
from vit.data.examples import Batch
from vit.model import Classifier
from vit.tasks.reid.predict import results_of
from vit.tasks.reid.ranking import NOT_KNOWN, Search

RANKS = (1, 5, 10)


def score(measured: Batch) -> dict[str, Any]:
    """The means are over the queries that have a match to find, and None if there is no such query."""
    search = Search(measured)
    precisions = []
    ranks = []
    for ranking in search.rankings():
        precisions.append(ranking.average_precision())
        ranks.append(ranking.first_match())
    return {
        "map": _mean(precisions),
        **{f"rank_{k}": _mean([rank <= k for rank in ranks]) for k in RANKS},
        "queries": len(ranks),
        "skipped_queries": len(search.queries) - len(ranks),
        "gallery": len(search.gallery),
        "individuals": _count_known(search.identity[search.gallery]),
        "cameras": _count_known(search.camera) if search.across_cameras else 0,
    }


def _mean(values: list[Any]) -> float | None:
    return float(np.mean(values)) if values else None


def _count_known(numbers: np.ndarray) -> int:
    return len(set(numbers.tolist()) - {NOT_KNOWN})


def given_columns(split: Split) -> dict[str, list[Any]]:
    """What the data says of each photo."""
    sightings = split.annotated()
    return {
        "label": list(split.labels),
        "camera": [sighting.camera for sighting in sightings],
        "role": [sighting.role for sighting in sightings],
    }


def scored_columns(model: Classifier, measured: Batch) -> dict[str, list[Any]]:
    """How each photo did as a query, if it was one, and what `vit predict` says of it."""
    count = len(measured["embedding"])
    precisions: list[float | None] = [None] * count
    ranks: list[int | None] = [None] * count
    for ranking in Search(measured).rankings():
        precisions[ranking.query] = round(ranking.average_precision(), 6)
        ranks[ranking.query] = ranking.first_match()

    answers = [result.columns() for result in results_of(model, measured["embedding"], top_k=1)]
    predicted = {heading: [answer[heading] for answer in answers] for heading in answers[0]}
    return {"average_precision": precisions, "first_match": ranks, **predicted}
