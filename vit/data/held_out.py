"""One rule for what may be scored: nothing that a model or its ancestors learned from, and no copy of it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from vit.data.copies import find_copies
from vit.data.dataset import Identity, Split, Splits, hashed
from vit.data.looks import recognised


def identified(
    splits: Splits, record: frozenset[str], advance: Callable[[int], None] = lambda count: None
) -> Splits:
    """The splits, with each image's `Identity`. `record` is the `learned_from` of the model to be scored."""
    splits = hashed(splits)
    digests = np.concatenate([split.digests() for split in splits.values()])
    if all(split.on_disk for split in splits.values()):
        files = [file for split in splits.values() for file in split.images]
        pixel_digests, pictures, looks = find_copies(files, list(digests), advance)
    else:  # Arrays have one size and no compression, so a copy has the same bytes.
        pixel_digests = digests
        _, pictures = np.unique(digests.astype(str), return_inverse=True)
        looks = np.full(len(digests), "", dtype=object)
        advance(len(digests))

    in_record = [file in record or pixels in record for file, pixels in zip(digests, pixel_digests)]
    is_learned = np.isin(pictures, pictures[recognised(looks, record) | in_record])
    whole = Identity(pixel_digests, pictures, looks, is_learned)

    found = {}
    start = 0
    for name, split in splits.items():
        found[name] = replace(split, identity=whole[start : start + len(split)])
        start += len(split)
    return found


def record_of(split: Split) -> frozenset[str]:
    """What a model's `learned_from` gains when it learns from these images."""
    identity = split.identify()
    return frozenset([*split.digests(), *identity.pixel_digests, *identity.looks]) - {""}


def unlearned(split: Split) -> Split:
    return split[~split.identify().is_learned]


def scorable(splits: Splits, note: Callable[[str], None]) -> tuple[Splits, dict[str, int]]:
    """The splits without the held-out images that cannot be scored, and how many those are in each.

    A held-out image goes if the model has learned it, or if an earlier split shows it too.
    A split of which nothing is left goes as well.
    """
    kept = dict(splits)
    left_out: dict[str, int] = {}
    earlier = np.array([], dtype=int)
    for name in ("train", "validation", "test"):
        if name not in splits:
            continue
        identity = splits[name].identify()
        is_known = identity.is_learned | np.isin(identity.pictures, earlier)
        earlier = np.concatenate([earlier, identity.pictures])
        if name == "train" or not is_known.any():
            continue
        left_out[name] = int(is_known.sum())
        note(
            f"{left_out[name]:,} of the {len(is_known):,} {name} images are left out of the score: "
            "they are in another split too, or the model has learned from them."
        )
        kept[name] = splits[name][~is_known]
    return {name: split for name, split in kept.items() if len(split)}, left_out
