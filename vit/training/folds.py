"""Cutting a data set into folds that share no patient and no picture."""

from collections import Counter

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from vit.text import first_few

TRIES = 20  # Groups with several classes can leave a fold without one. Another order of the groups may not.


def groups_by_class(labels: np.ndarray, groups: np.ndarray) -> Counter[str]:
    """How many separate patients or pictures each class has."""
    return Counter(label for label, _ in set(zip(labels.tolist(), groups.tolist())))


def check_class_sizes(labels: np.ndarray, groups: np.ndarray, folds: int) -> None:
    """Every fold needs a group of every class."""
    if folds < 2:
        raise ValueError(f"there must be 2 or more folds, not {folds}")
    sizes = groups_by_class(labels, groups)
    rarest, *others = sorted(sizes, key=lambda label: (sizes[label], label))
    if sizes[rarest] >= folds:
        return
    problem = (
        f"the class {rarest!r} has {sizes[rarest]} separate patients or images, too few for {folds} folds"
    )
    if also := [repr(label) for label in others if sizes[label] < folds]:
        problem += f", as with {first_few(also)}"
    cure = f"give --folds {sizes[rarest]}, add more" if sizes[rarest] > 1 else "add more"
    raise ValueError(f"{problem}: {cure}, or remove the class")


def assign_folds(labels: np.ndarray, groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Each row's fold. A group stays whole, and every fold gets about its share of each class, never none."""
    check_class_sizes(labels, groups, folds)
    fold = assign_up_to(labels, groups, folds, seed)
    if (possible := fold.max() + 1) < folds:
        raise ValueError(
            f"the classes cannot be spread over {folds} folds without parting a group: give --folds {possible}"
        )
    return fold


def assign_up_to(labels: np.ndarray, groups: np.ndarray, most: int, seed: int) -> np.ndarray:
    """As `assign_folds`, into fewer folds than `most` if the rarest class cannot fill so many."""
    check_class_sizes(labels, groups, 2)
    for folds in range(min(most, *groups_by_class(labels, groups).values()), 1, -1):
        chance = np.random.RandomState(seed)
        for _ in range(TRIES):
            fold = deal(labels, groups, folds, chance)
            short = [label for label, count in groups_by_class(labels, fold).items() if count < folds]
            if not short:
                return fold
    raise ValueError(
        f"the class {min(short)!r} cannot be spread over 2 folds without parting a group: "
        "add more, or remove the class"
    )


def deal(labels: np.ndarray, groups: np.ndarray, folds: int, chance: np.random.RandomState) -> np.ndarray:
    """Each row's fold, after one try at giving every fold its share of each class. `groups` are numbers."""
    shuffled = chance.permutation(groups.max() + 1)[groups]
    fold = np.zeros(len(labels), dtype=int)
    for number, (_, held_out) in enumerate(StratifiedGroupKFold(folds).split(labels, labels, shuffled)):
        fold[held_out] = number
    return fold
