"""Lesson 29: re-identification. Identities and cameras are whole numbers from 0.

Replace each `raise NotImplementedError`, then run: vit check 29
"""

import torch
import torch.nn.functional as F


def mean_embeddings(embeddings, identities):
    """One vector of length 1 for each individual: (photos, dim) and (photos,) → (individuals, dim).

    Scale each photo's embedding to length 1, average those of one individual, and scale the mean to length 1.
    Row i is for identity i. The photos come in any order, and every identity up to the largest has at least one.
    """
    raise NotImplementedError


def name_or_unknown(embeddings, known, threshold):
    """For each new photo, the number of the most similar individual, or -1 for a stranger: (photos,).

    `embeddings` is (photos, dim), of any length. `known` is (individuals, dim), as from `mean_embeddings`.
    A photo shows a stranger if its cosine similarity to every individual is below the threshold.
    """
    raise NotImplementedError


def jigsaw_order(count, shift):
    """Which tokens go into each of the jigsaw's four runs: (4, count / 4). `count` is a multiple of 4.

    Number the tokens from 1, as the lesson's drawing does. Move the first `shift` of them to the end. Then take
    one from the first half and one from the second in turn, and cut the result into four.
    """
    raise NotImplementedError


def first_match_bug(distances, identities, cameras, identity, camera):
    """A bug hunt. This should give the rank of one query's first match, from 1, by the lesson's rule.

    The first three are (gallery,), and the last two are the query's. There is always a match to find.
    With it, models that go by the background score better than they should. Mend it.
    """
    counts = cameras != camera
    is_match = identities == identity
    nearest_match = distances[counts & is_match].min()
    return 1 + (distances[counts] < nearest_match).sum()


def nearest_negative_bug(features, identities):
    """A bug hunt. This should say which photo of the batch is each anchor's nearest negative: (batch,).

    When you look at the pairs, some show one beetle twice, and others two that are not alike at all. Mend it.
    """
    distances = torch.cdist(features, features)
    chosen = []
    for row, identity in zip(distances, identities):
        is_negative = identities != identity
        chosen.append(row[is_negative].argmin())
    return torch.stack(chosen)
