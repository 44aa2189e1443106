"""Two opinions on each image's class, from the other folds: a linear classifier's, and its neighbours'."""

from collections.abc import Callable

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize, scale

from vit.training.folds import deal

FOLDS = 5
NEIGHBOURS = 5
MOST_CANDIDATES = 10_000  # The neighbours are looked for among so many images, which keeps the time linear.


def out_of_fold_opinions(
    features: np.ndarray, numbers: np.ndarray, groups: np.ndarray, seed: int, advance: Callable[[], None]
) -> tuple[np.ndarray, np.ndarray]:
    """The classifier's logits and the neighbours' votes, each (rows, classes). `numbers` are the labels.

    The logits take all classes to be equally common. A class that the other folds lack gets -inf.
    The votes help where a class has a small, odd part, which no straight boundary takes in.
    """
    # Features of length 1 make scikit-learn's default penalty a strong one. A classifier that is held back so
    # follows the bulk of each class, and not the few wrong labels in it.
    features = normalize(scale(features.astype(float)))
    chance = np.random.RandomState(seed)
    fold_of = deal(numbers, groups, FOLDS, chance)
    logits = np.full((len(numbers), numbers.max() + 1), -np.inf, dtype=np.float32)
    votes = np.zeros_like(logits)
    for fold in np.unique(fold_of):
        held_out = np.flatnonzero(fold_of == fold)
        others = np.flatnonzero(fold_of != fold)
        if len(np.unique(numbers[others])) > 1:
            linear = LogisticRegression(class_weight="balanced", max_iter=300)
            own = linear.fit(features[others], numbers[others]).predict_log_proba(features[held_out])
            logits[np.ix_(held_out, linear.classes_)] = own - own.mean(axis=1, keepdims=True)

            candidates = chance.permutation(others)[:MOST_CANDIDATES]
            near = KNeighborsClassifier(min(NEIGHBOURS, len(candidates)), algorithm="brute")
            own = near.fit(features[candidates], numbers[candidates]).predict_proba(features[held_out])
            votes[np.ix_(held_out, near.classes_)] = own
        advance()
    return logits, votes
