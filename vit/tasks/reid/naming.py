"""Naming a photo: which known individuals it is most like, and whether it is like enough to be one of them."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from vit.data.examples import Batch
from vit.tasks.reid.ranking import NOT_KNOWN, count_at_least

UNKNOWN = "unknown"  # The data's readers let no individual have this name.
PHOTOS_AT_ONCE = 256


class Candidate(NamedTuple):
    individual: str
    similarity: float  # the cosine between the photo's embedding and the individual's mean


def most_similar(model: Any, embeddings: Tensor, top_k: int) -> list[list[Candidate]]:
    """For each embedding, the `top_k` of the model's known individuals, the most similar first."""
    known = model.known.float().cpu()
    found = []
    for block in embeddings.float().cpu().split(PHOTOS_AT_ONCE):
        similarities, numbers = (block @ known.T).clamp(-1, 1).topk(min(top_k, len(known)))
        for row in zip(numbers.tolist(), similarities.tolist()):
            found.append([Candidate(model.labels[number], cosine) for number, cosine in zip(*row)])
    return found


def name_of(candidates: list[Candidate], threshold: float) -> str | None:
    """The most similar individual, or None for a stranger."""
    best = candidates[0]
    return best.individual if best.similarity >= threshold else None


def choose_threshold(measured: Batch, others: Tensor | None = None) -> float:
    """The least similarity at which a photo is named, from individuals that the model has not learned.

    Each photo is tried twice. With its individual known from its other photos, it should be named rightly.
    With its individual not known at all, it should be called unknown. The threshold makes the sum of those
    two shares largest. `others` are the mean embeddings of further known individuals: the more there are,
    the likelier a stranger is to resemble one.
    """
    own, rival = _own_and_rival(measured, others)
    can_be_named = ~np.isnan(own)
    right = own[own > rival]  # The rest are named wrongly at any threshold.

    # Nothing changes between two neighbouring similarities, so the middle of each gap is tried.
    edges = np.unique(np.concatenate([[-1.0, 1.0], right, rival]).astype(np.float64))
    thresholds = (edges[:-1] + edges[1:]) / 2
    named = count_at_least(right, thresholds) / max(1, can_be_named.sum())
    rejected = 1 - count_at_least(rival, thresholds) / len(rival)
    return float(thresholds[np.argmax(named + rejected)])


def _own_and_rival(measured: Batch, others: Tensor | None) -> tuple[np.ndarray, np.ndarray]:
    """Each photo's similarity to its own individual, or NaN if that has no other photo, and to the nearest other."""
    is_someone = (measured["identity"] != NOT_KNOWN).cpu()
    embeddings = measured["embedding"].detach().float().cpu()[is_someone]
    identities = measured["identity"].cpu()[is_someone].unique(return_inverse=True)[1]
    pictures = measured["picture"].cpu()[is_someone]
    copies = torch.stack([identities, pictures]).unique(dim=1, return_inverse=True)[1]

    # A sum points the same way as a mean. The photo and its copies are taken out of their own individual's.
    sums = _sums(embeddings, identities)
    without_itself = normalize(sums[identities] - _sums(embeddings, copies)[copies])
    own = (embeddings * without_itself).sum(dim=1)
    own[identities.bincount()[identities] == copies.bincount()[copies]] = torch.nan

    means = normalize(sums) if others is None else torch.cat([normalize(sums), others.float().cpu()])
    rivals = [
        (block @ means.T).scatter(1, identity[:, None], -1.0).amax(dim=1)
        for block, identity in zip(embeddings.split(PHOTOS_AT_ONCE), identities.split(PHOTOS_AT_ONCE))
    ]
    return own.clamp(-1, 1).numpy(), torch.cat(rivals).clamp(-1, 1).numpy()


def _sums(embeddings: Tensor, groups: Tensor) -> Tensor:
    return embeddings.new_zeros(int(groups.max()) + 1, embeddings.shape[1]).index_add(0, groups, embeddings)
