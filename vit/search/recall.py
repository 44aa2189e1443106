"""Files that have been seen before are not decoded again.

The cache finds features by a hash of the resized pixels. It also keeps which pixels a file's bytes led to.
"""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path

import PIL
from torch import Tensor

from vit.data.decoding import THREADS, Item, decode_batches
from vit.data.images import ImageError
from vit.training.extractor import Extractor, pixel_digest
from vit.training.feature_key import source_digest

FILES_AT_ONCE = 32


def features_of(
    images: Sequence[Item], extractor: Extractor, errors: dict[int, str]
) -> Iterator[tuple[int, Tensor]]:
    """Each image's place in `images` with its features, in any order. A bad image goes into `errors` instead."""
    cache = extractor.cache
    reading = f"{source_digest()} {PIL.__version__} {extractor.preprocessing}"

    def key_of(image: Item) -> bytes | None:
        return _file_key(image, reading) if cache.is_open else None

    def decoded(keys: dict[int, bytes | None]) -> Iterator[tuple[int, Tensor]]:
        groups = list(batched(keys, FILES_AT_ONCE))
        batches = decode_batches(
            ([images[place] for place in group] for group in groups), extractor.preprocessing
        )
        for group, batch in zip(groups, batches):
            keys_now = pool.map(key_of, [image for image, _ in batch])
            for place, (_, pixels), key in zip(group, batch, keys_now):
                if isinstance(pixels, ImageError):
                    errors[place] = str(pixels)
                    continue
                if key and key == keys[place]:  # Otherwise the file has changed meanwhile.
                    cache.put(key, pixel_digest(pixels))
                yield place, pixels

    unseen = {}
    with ThreadPoolExecutor(THREADS) as pool:
        keys = (key for group in batched(images, FILES_AT_ONCE) for key in pool.map(key_of, group))
        for place, key in enumerate(keys):
            digest = cache.get(key) if key else None
            features = extractor.look_up(digest) if digest else None
            if features is None:
                unseen[place] = key
            else:
                yield place, features
        yield from extractor.features(decoded(unseen))


def _file_key(image: Item, reading: str) -> bytes | None:
    """A hash of the file's bytes and of how it is read. Neither its name nor its date has a part in it."""
    try:
        if not isinstance(image, str) or not Path(image).is_file():  # A pipe can be read only once.
            return None
        with Path(image).open("rb") as file:
            return hashlib.file_digest(file, lambda: hashlib.sha256(reading.encode())).digest()
    except OSError:  # Decoding will meet the same fault, and name it.
        return None
