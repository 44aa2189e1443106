"""Solutions to exercises/29_reidentification.py."""

import torch
import torch.nn.functional as F


def mean_embeddings(embeddings, identities):
    directions = F.normalize(embeddings)
    means = [directions[identities == identity].mean(dim=0) for identity in range(identities.max() + 1)]
    return F.normalize(torch.stack(means))


def name_or_unknown(embeddings, known, threshold):
    similarities = F.normalize(embeddings) @ known.T
    best, individuals = similarities.max(dim=1)
    return torch.where(best >= threshold, individuals, -1)


def jigsaw_order(count, shift):
    shifted = torch.arange(1, count + 1).roll(-shift)
    interleaved = shifted.view(2, -1).T.flatten()
    return interleaved.view(4, -1)


def first_match_bug(distances, identities, cameras, identity, camera):
    # Other individuals at the query's camera stay in. They are the ones that a model confuses with it.
    counts = (cameras != camera) | (identities != identity)
    is_match = identities == identity
    nearest_match = distances[counts & is_match].min()
    return 1 + (distances[counts] < nearest_match).sum()


def nearest_negative_bug(features, identities):
    distances = torch.cdist(features, features)
    chosen = []
    for row, identity in zip(distances, identities):
        is_negative = identities != identity
        # `row[is_negative]` is shorter than the row, so a place in it is not a photo's number.
        chosen.append(row.masked_fill(~is_negative, torch.inf).argmin())
    return torch.stack(chosen)
