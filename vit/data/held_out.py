"""One rule for what may be scored: nothing that a model or its ancestors learned from, and no copy of it.

A new photo of a patient whom the model has met is not held out either.

Pretraining without labels is the one exception. It shows a model the questions and never the answers,
so the record keeps those images under a mark, and they bar no score that needs labels.
"""

import hashlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from vit.data.dataset import Identity, Split, Splits, hashed
from vit.data.groups import join_groups
from vit.data.medium import IMAGES, Medium
from vit.data.names import group_key

UNLABELLED = "unlabelled:"  # before a hash in a record. It then matches no image.


def identified(
    splits: Splits,
    record: frozenset[str],
    advance: Callable[[int], None] = lambda count: None,
    medium: Medium = IMAGES,
) -> Splits:
    """The splits, with each image's `Identity`. `record` is the `learned_from` of the model to be scored."""
    splits = hashed(splits)
    digests = np.concatenate([split.digests() for split in splits.values()])
    if all(split.on_disk for split in splits.values()):
        files = [file for split in splits.values() for file in split.images]
        pixel_digests, pictures, looks = medium.find_copies(files, list(digests), advance)
    else:  # Arrays have one size and no compression, so a copy has the same bytes.
        pixel_digests = digests
        _, pictures = np.unique(digests.astype(str), return_inverse=True)
        looks = np.full(len(digests), "", dtype=object)
        advance(len(digests))

    in_record = [file in record or pixels in record for file, pixels in zip(digests, pixel_digests)]
    group_digests = np.concatenate([_group_digests(split) for split in splits.values()])
    units = _units(pictures, group_digests)
    is_known_by_image = np.isin(units, units[medium.recognised(looks, record) | in_record])
    has_known_id = np.isin(units, units[[digest in record for digest in group_digests]])
    whole = Identity(
        pixel_digests,
        pictures,
        looks,
        group_digests,
        is_learned=is_known_by_image | has_known_id,
        is_known_by_id=has_known_id & ~is_known_by_image,
    )

    found = {}
    start = 0
    for name, split in splits.items():
        found[name] = replace(split, identity=whole[start : start + len(split)])
        start += len(split)
    return found


def _group_digests(split: Split) -> np.ndarray:
    """These hide an id from a reader, but not from someone who hashes every likely id."""
    digests = np.full(len(split), "", dtype=object)
    if split.groups is not None:
        for row, (group, image) in enumerate(zip(split.groups, split.images)):
            if group != image:  # A row without a group has its file's name for one.
                digests[row] = hashlib.sha256(f"group {group_key(group)}".encode()).hexdigest()[:16]
    return digests


def _units(pictures: np.ndarray, group_digests: np.ndarray) -> np.ndarray:
    """A number for each image, which it shares with its copies and with the rest of its group."""
    if not any(group_digests):
        return pictures
    return join_groups(pictures, [digest or str(row) for row, digest in enumerate(group_digests)])


def record_of(split: Split) -> frozenset[str]:
    """What a model's `learned_from` gains when it learns from these images."""
    identity = split.identify()
    hashes = [*split.digests(), *identity.pixel_digests, *identity.looks, *identity.group_digests]
    return frozenset(hashes) - {""}


def as_unlabelled(record: frozenset[str]) -> frozenset[str]:
    return frozenset(UNLABELLED + entry for entry in record)


def labelled_or_not(record: frozenset[str]) -> frozenset[str]:
    """The record without its marks, so that every image that the model has seen counts."""
    return frozenset(entry.removeprefix(UNLABELLED) for entry in record)


def has_met_no_label(record: frozenset[str]) -> bool:
    """Whether the model was pretrained here, and no more. A checkpoint from elsewhere has no record."""
    return bool(record) and all(entry.startswith(UNLABELLED) for entry in record)


def note_seen_unlabelled(splits: Splits, record: frozenset[str], note: Callable[[str], None]) -> None:
    """Say how many of the images that are about to be scored took part in pretraining."""
    seen = labelled_or_not(record) - record
    if not seen:
        return
    for name, split in splits.items():
        if name == "train":
            continue
        identity = split.identify()
        is_seen = [digest in seen for digest in identity.pixel_digests]
        if count := (IMAGES.recognised(identity.looks, seen) | is_seen).sum():
            note(
                f"The model saw {count:,} of the {len(split):,} {name} images in pretraining, without labels. "
                "They are scored, and new images may score a little lower."
            )


def unlearned(split: Split) -> Split:
    return split[~split.identify().is_learned]


def scorable(
    splits: Splits, note: Callable[[str], None], medium: Medium = IMAGES
) -> tuple[Splits, dict[str, int]]:
    """The splits without the held-out images that cannot be scored, and how many those are in each.

    A held-out image goes if the model has learned it, or if an earlier split shows it too. Its group goes with it.
    A split of which nothing is left goes as well.
    """
    kept = dict(splits)
    left_out: dict[str, int] = {}
    identities = {name: splits[name].identify() for name in ("train", "validation", "test") if name in splits}
    units = _units(
        np.concatenate([identity.pictures for identity in identities.values()]),
        np.concatenate([identity.group_digests for identity in identities.values()]),
    )
    start = 0
    for name, identity in identities.items():
        end = start + len(splits[name])
        is_known = identity.is_learned | np.isin(units[start:end], units[:start])
        start = end
        if name == "train" or not is_known.any():
            continue
        left_out[name] = int(is_known.sum())
        note(
            f"{left_out[name]:,} of the {len(is_known):,} {name} {medium.plural} are left out of the score: "
            "they are in another split too, or the model has learned from them or their groups."
            + identity.about_ids()
        )
        kept[name] = splits[name][~is_known]
    return {name: split for name, split in kept.items() if len(split)}, left_out
