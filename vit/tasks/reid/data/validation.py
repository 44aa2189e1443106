"""Validation holds out whole individuals, since the model will be asked about ones that it has never met."""

from dataclasses import replace

import numpy as np

from vit.data.dataset import VALIDATION_MOST, Split, Splits

VALIDATION_SHARE = 0.15  # of the individuals that have two photos or more
FEWEST = 2  # individuals on each side. With one, every match would be right.


def set_aside_individuals(splits: Splits) -> Splits:
    """The splits, with some of the training individuals as "validation" if there is no such split."""
    if "validation" in splits:
        if len(_findable(splits["validation"])) < FEWEST:
            raise ValueError(
                "fewer than two validation individuals are new to the model and have two different photos: "
                "add some, or move the validation images to train"
            )
        return splits

    train = splits["train"]
    findable = _findable(train)
    wanted = max(FEWEST, round(VALIDATION_SHARE * len(findable)))
    everyone = set(train.labels)
    chosen: set[str] = set()
    is_taken = np.zeros(len(train), dtype=bool)
    for rows in _candidates(train, findable):
        if len(chosen) >= wanted or (len(chosen) >= FEWEST and is_taken.sum() >= VALIDATION_MOST):
            break
        individuals = set(train.labels[rows])
        if len(everyone) - len(chosen | individuals) >= FEWEST:
            chosen |= individuals
            is_taken[rows] = True
    if len(chosen) < FEWEST:
        raise _too_few(train, findable)
    return splits | {"train": train[~is_taken], "validation": train[is_taken]}


def _findable(split: Split) -> set[str]:
    """The individuals that have a second photo to find. Copies count as one photo."""
    pictures = range(len(split)) if split.identity is None else split.identity.pictures
    seen: dict[str, set[int]] = {}
    for individual, picture in zip(split.labels, pictures):
        seen.setdefault(individual, set()).add(picture)
    return {individual for individual, own in seen.items() if len(own) > 1}


def _candidates(train: Split, findable: set[str]) -> list[list[int]]:
    """The rows of each individual that may be set aside, in an order that follows from the photos alone.

    Individuals that share a photo stay together, and none is among them that the model has learned.
    """
    cameras = np.array([sighting.camera for sighting in train.annotated()])
    units = replace(train, groups=train.labels).units()
    units = [rows for rows in units if findable.issuperset(train.labels[rows])]
    # Those that only one camera has seen come last, since a match must be from another camera.
    return sorted(units, key=lambda rows: len(set(cameras[rows])) == 1)


def _too_few(train: Split, findable: set[str]) -> ValueError:
    if train.identity is not None and train.identity.is_learned.any():
        return ValueError(
            "the model has learned from these individuals, so fewer than two can be set aside for validation: "
            f"add new ones, or give --all-data.{train.identity.about_ids()}"
        )
    return ValueError(
        f"there are {len(set(train.labels)):,} individuals, {len(findable):,} of them with two different photos. "
        "Validation needs two such individuals that share no photo with the rest, and training two more: "
        "add some, or give --all-data"
    )
