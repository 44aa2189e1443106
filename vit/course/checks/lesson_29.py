"""The checks of tutorials/exercises/29_reidentification.py."""

import torch
from torch import Tensor, tensor
from torch.nn.functional import cosine_similarity, normalize, one_hot

from vit.course.exercise import Exercise
from vit.tasks.reid.models.jigsaw import jigsaw_runs


def _means(embeddings: Tensor, identities: Tensor) -> Tensor:
    return one_hot(identities).T.float() @ embeddings / identities.bincount()[:, None]


def _cosines(embeddings: Tensor, known: Tensor) -> Tensor:
    return cosine_similarity(embeddings[:, None], known, dim=2)


def _named(similarities: Tensor, threshold: float) -> Tensor:
    return similarities.argmax(dim=1).masked_fill((similarities < threshold).all(dim=1), -1)


def _runs(count: int, shift: int) -> Tensor:
    return torch.cat(jigsaw_runs(torch.arange(1, count + 1)[None], shift))


def _searches() -> list[tuple]:
    """The gallery of the lesson's drawing, with four queries.

    The first tells removing nothing from removing the whole camera, which give the same rank in the second.
    """
    identities = tensor([0, 1, 0, 2, 0, 1])
    cameras = tensor([1, 1, 2, 2, 3, 2])
    return [
        (tensor([0.1, 0.6, 0.5, 0.3, 0.4, 0.2]), identities, cameras, 0, 1),
        (tensor([0.1, 0.2, 0.3, 0.4, 0.5, 0.6]), identities, cameras, 0, 1),
        (tensor([0.5, 0.2, 0.4, 0.3, 0.6, 0.1]), identities, cameras, 1, 1),
        (tensor([0.4, 0.5, 0.2, 0.3, 0.6, 0.1]), identities, cameras, 1, 2),
    ]


def _first_match(distances: Tensor, is_match: Tensor, is_removed: Tensor) -> Tensor:
    return 1 + is_match[~is_removed][distances[~is_removed].argsort()].int().argmax()


def _nearest_negatives(features: Tensor, identities: Tensor) -> Tensor:
    return torch.cdist(features, features).where(identities[:, None] != identities, torch.inf).argmin(dim=1)


def _places_among_the_negatives(features: Tensor, identities: Tensor) -> Tensor:
    is_earlier = torch.arange(len(features)) < _nearest_negatives(features, identities)[:, None]
    return (is_earlier & (identities[:, None] != identities)).sum(dim=1)


EXERCISES = [
    Exercise(
        "29_reidentification", "mean_embeddings",
        lambda: [
            (tensor([[3.0, 4], [0, 2], [10, 0]]), tensor([0, 1, 0])),
            (torch.randn(9, 5), tensor([2, 0, 3, 2, 1, 0, 2, 3, 2])),
        ],
        lambda embeddings, identities: normalize(_means(normalize(embeddings), identities)),
        {
            "Scale each photo's embedding first, or a long one counts for more than the others.":
                lambda embeddings, identities: normalize(_means(embeddings, identities)),
            "The mean of vectors of length 1 is shorter than 1, so scale it again.":
                lambda embeddings, identities: _means(normalize(embeddings), identities),
        },
    ),
    Exercise(
        "29_reidentification", "name_or_unknown",
        lambda: [
            (tensor([[3.0, 4], [0.1, 0], [-4, 3]]), torch.eye(2), 0.7),
            (3 * torch.randn(12, 5), normalize(torch.randn(4, 5)), 0.5),
        ],
        lambda embeddings, known, threshold: _named(_cosines(embeddings, known), threshold),
        {
            "A dot product is a cosine similarity only if both vectors have length 1.":
                lambda embeddings, known, threshold: _named(embeddings @ known.T, threshold),
            "Somebody is always the most similar. Give -1 if even that one is below the threshold.":
                lambda embeddings, known, threshold: _cosines(embeddings, known).argmax(dim=1),
        },
    ),
    Exercise(
        "29_reidentification", "jigsaw_order",
        lambda: [(8, 4), (8, 1), (16, 4), (12, 5)],
        _runs,
        {
            "Number the tokens from 1.": lambda count, shift: _runs(count, shift) - 1,
            "This moves the last tokens to the front. Move the first ones to the end.":
                lambda count, shift: _runs(count, -shift),
            "Interleave the two halves before you cut the runs.":
                lambda count, shift: torch.arange(1, count + 1).roll(-shift).view(4, -1),
        },
    ),
    Exercise(
        "29_reidentification", "first_match_bug",
        _searches,
        lambda distances, identities, cameras, identity, camera:
            _first_match(distances, identities == identity, (identities == identity) & (cameras == camera)),
        {
            "Now nothing is removed. The query's own beetle at its own camera must still go.":
                lambda distances, identities, cameras, identity, camera:
                    _first_match(distances, identities == identity, cameras < 0),
        },
        shipped=lambda distances, identities, cameras, identity, camera:
            _first_match(distances, identities == identity, cameras == camera),
    ),
    Exercise(
        "29_reidentification", "nearest_negative_bug",
        lambda: [
            (tensor([[0.0], [2], [3], [7]]), tensor([0, 0, 1, 1])),
            (torch.randn(10, 4), tensor([3, 0, 3, 1, 1, 0, 3, 2, 0, 3])),
        ],
        _nearest_negatives,
        {
            "A positive that is hidden by a 0 becomes the nearest of all. Hide it by a value that cannot win.":
                lambda features, identities: (identities[:, None] == identities).int().argmax(dim=1),
        },
        shipped=_places_among_the_negatives,
    ),
]  # fmt: skip
