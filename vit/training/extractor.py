"""A frozen body's features, image by image: from the cache where they are in it, and otherwise computed."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import torch
from torch import Tensor, nn

from vit.devices import send
from vit.files import cache_folder
from vit.preprocessing import Preprocessing
from vit.training.feature_cache import FeatureCache
from vit.training.feature_key import body_key, tensors_digest
from vit.training.objective import Forward

PIXELS_PER_BATCH = 4 * 224 * 224  # on a CPU
LARGEST_BATCH = 32
GPU_FACTOR = 16  # A GPU's batches are this many times as large.


def pixel_digest(pixels: Tensor) -> bytes:
    """A hash of one resized image, on the CPU."""
    return hashlib.sha256(repr(pixels.shape).encode() + pixels.numpy().tobytes()).digest()


@contextmanager
def extracting(
    forward: Forward,
    body: nn.Module,
    preprocessing: Preprocessing,
    dtype: torch.dtype,
    folder: Path | None = None,
) -> Iterator["Extractor"]:
    """`forward` and `dtype` are those of a `Runner` of `body`. `folder` takes the place of the user's cache."""
    folder = folder or cache_folder()
    key = body_key(body) if folder else None
    with closing(FeatureCache(folder if key else None)) as cache:
        key = f"{key} {preprocessing.mean} {preprocessing.std} {dtype}"
        yield Extractor(forward, preprocessing, next(body.parameters()).device, cache, key)


class Extractor:
    """An image's features are the same to the last bit, whether they are found in the cache or computed.

    PyTorch orders its sums by the size of the batch. So every batch here has one size, and the last is padded.
    """

    def __init__(
        self,
        forward: Forward,
        preprocessing: Preprocessing,
        device: torch.device,
        cache: FeatureCache,
        key: str,
    ) -> None:
        self.forward = forward
        self.preprocessing = preprocessing
        self.device = device
        self.cache = cache
        height, width = preprocessing.size
        self.batch_size = min(LARGEST_BATCH, max(1, PIXELS_PER_BATCH // (height * width)))
        if device.type != "cpu":
            self.batch_size *= GPU_FACTOR

        # The features of one fixed image stand for what cannot be read off the model: the processor,
        # the libraries and their switches, and whether this is the second try after an overflow in fp16.
        shape = (1, len(preprocessing.mean), height, width)
        noise = torch.randint(256, shape, dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
        (features,) = self._run(noise)
        self.shape = features.shape
        self.key = tensors_digest([features], prefix=f"{key} {self.batch_size}").encode()

    def features(self, images: Iterable[tuple[int, Tensor]]) -> Iterator[tuple[int, Tensor]]:
        """From numbered images, as bytes on the CPU, to numbered features in fp32, in another order."""
        waiting: list[tuple[int, bytes, Tensor]] = []
        for number, pixels in images:
            digest = pixel_digest(pixels)
            if (features := self.look_up(digest)) is not None:
                yield number, features
                continue
            waiting.append((number, digest, pixels))
            if len(waiting) == self.batch_size:
                yield from self._compute(waiting)
                waiting = []
        if waiting:
            yield from self._compute(waiting)

    def look_up(self, digest: bytes) -> Tensor | None:
        """The features of the image with this `pixel_digest`, if the cache has them."""
        stored = self.cache.get(self.key + digest)
        if stored is None:
            return None
        return torch.frombuffer(bytearray(stored), dtype=torch.float32).reshape(self.shape)

    def _compute(self, waiting: list[tuple[int, bytes, Tensor]]) -> Iterator[tuple[int, Tensor]]:
        numbers, digests, images = zip(*waiting)
        padding = images[-1:] * (self.batch_size - len(images))
        rows = self._run(torch.stack(images + padding))
        for digest, features in zip(digests, rows):
            if features.isfinite().all():  # The others are the Runner's to deal with.
                self.cache.put(self.key + digest, features.numpy().tobytes())
        self.cache.write()
        return zip(numbers, rows)

    def _run(self, pixels: Tensor) -> Tensor:
        images = self.preprocessing.normalize(send(pixels, self.device).float())
        return self.forward(images).float().cpu()
