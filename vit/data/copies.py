"""Finding the files that show one picture, even if it was saved again or resized.

A perceptual hash proposes pairs, and their pixels decide. The hash alone would take two handwritten ones,
or two shots from a fixed camera, for the same picture.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from PIL import Image

from vit.data.dataset import image_digest
from vit.data.decoding import THREADS
from vit.data.groups import join_pairs
from vit.data.images import ImageError, load_image, read_compression
from vit.data.looks import distinctive, look_of

BANDS = 4  # A copy's hash may differ in a few bits, so it is enough that one quarter of it is the same.
MOST_IN_BUCKET = 256  # Only so many look-alikes are compared with each other, which keeps the time linear.
THUMBNAIL = (8, 8)
LARGEST_COMPARED = 512  # pixels on a side
LOSSY_FORMATS = ("JPEG", "MPO", "WEBP", "AVIF", "HEIF")

# These are in grey levels, of 255.
LEAST_CONTRAST = (
    16  # Fainter images all look alike, so only their exact pixels can show that they are copies.
)
THUMBNAIL_LIMIT = 12
SPOT_LIMIT = 24  # how far two copies may differ in any small spot
SAME_ENCODING_LIMIT = 0.6  # how far, on average, a JPEG moves when it is saved again with its own settings


class Encoding(NamedTuple):
    """How a file was written. All shots from one camera share this, and a converted or resized copy does not."""

    size: tuple[int, int]
    format: str | None
    quantization: int  # a hash of a JPEG's tables


class Summary(NamedTuple):
    """What is kept of a file while its copies are looked for."""

    pixel_digest: str
    look: str
    perceptual_hash: bytes
    thumbnail: np.ndarray
    encoding: Encoding
    is_faint: bool


class Copies(NamedTuple):
    """Each field has one entry for each file, as in `Identity`."""

    pixel_digests: np.ndarray
    pictures: np.ndarray
    looks: np.ndarray


def find_copies(
    files: Sequence[str], digests: Sequence[str], advance: Callable[[int], None] = lambda count: None
) -> Copies:
    """`digests` are those of the files' bytes."""
    pixel_digests = np.array(digests, dtype=object)
    looks = [""] * len(files)
    summaries: dict[int, Summary] = {}
    first_with: dict[str, int] = {}
    pairs = []
    with ThreadPoolExecutor(THREADS) as pool:
        for row, summary in enumerate(pool.map(_summarise, files)):
            if summary is not None:
                pixel_digests[row] = summary.pixel_digest
                looks[row] = summary.look
            first = first_with.setdefault(pixel_digests[row], row)
            pairs.append((first, row))
            if summary is not None and not summary.is_faint and first == row:
                summaries[row] = summary
            advance(1)

        def confirm(pair: tuple[int, int]) -> bool:
            one, other = pair
            same_encoding = summaries[one].encoding == summaries[other].encoding
            return same_picture(load_image(files[one]), load_image(files[other]), same_encoding)

        candidates = sorted(
            {pair for rows in _buckets(summaries) for pair in _closest_pairs(rows, summaries)}
        )
        pairs += [pair for pair, is_copy in zip(candidates, pool.map(confirm, candidates)) if is_copy]
    pictures = join_pairs(len(files), *np.array(pairs).T)
    return Copies(pixel_digests, pictures, distinctive(looks, pictures))


def same_picture(one: Image.Image, other: Image.Image, same_encoding: bool = False) -> bool:
    """Whether they differ nowhere by more than compression and resampling explain."""
    from scipy.ndimage import uniform_filter  # SciPy is slow to import.

    width = min(one.width, other.width, LARGEST_COMPARED)
    height = min(one.height, other.height, LARGEST_COMPARED)

    def planes(image: Image.Image) -> np.ndarray:
        resized = image.resize((width, height), Image.Resampling.BICUBIC)
        return np.asarray(resized.convert("YCbCr"), dtype=np.float32)

    difference = planes(one) - planes(other)
    if same_encoding and np.abs(difference[..., 0]).mean() > SAME_ENCODING_LIMIT:
        return False  # This is a sensor's noise, so they are two shots.
    # The errors of compression cancel within a small spot, and a defect does not. Colour is stored more coarsely.
    brightness = uniform_filter(difference[..., 0], 3)
    colour = uniform_filter(difference[..., 1:], (7, 7, 1))
    return bool(max(np.abs(brightness).max(), np.abs(colour).max()) <= SPOT_LIMIT)


def _summarise(file: str) -> Summary | None:
    """None for an image that is all one grey, or unreadable. The latter is reported when all files are checked."""
    import imagehash

    try:
        image = load_image(file)
    except ImageError:
        return None
    grey = image.convert("L")
    darkest, lightest = np.array(grey.getextrema())
    if lightest == darkest:
        return None
    is_faint = bool(lightest - darkest < LEAST_CONTRAST)
    file_format, quantization = read_compression(file)

    # A grey file gets the digest that the same image has in an array, such as MNIST's.
    pixels = np.asarray(image)
    is_grey = (pixels[..., 1:] == pixels[..., :1]).all()
    return Summary(
        pixel_digest=image_digest(pixels[..., 0] if is_grey else pixels),
        look="" if is_faint else look_of(grey),
        perceptual_hash=np.packbits(imagehash.phash(grey).hash).tobytes(),
        thumbnail=np.asarray(image.resize(THUMBNAIL, Image.Resampling.BILINEAR)).ravel(),
        encoding=Encoding(image.size, file_format, hash(quantization)),
        is_faint=is_faint,
    )


def _buckets(summaries: dict[int, Summary]) -> Iterator[list[int]]:
    """Lists of rows whose hashes have a band in common."""
    buckets = defaultdict(list)
    for row, summary in summaries.items():
        for band in range(BANDS):
            buckets[band, summary.perceptual_hash[band::BANDS]].append(row)
    for rows in buckets.values():
        # A crowded bucket is cut into overlapping pieces of like brightness.
        if len(rows) > MOST_IN_BUCKET:
            rows.sort(key=lambda row: int(summaries[row].thumbnail.sum()))
        for start in range(0, len(rows) - 1, MOST_IN_BUCKET // 2):
            yield rows[start : start + MOST_IN_BUCKET]


def _closest_pairs(rows: list[int], summaries: dict[int, Summary]) -> Iterator[tuple[int, int]]:
    """The fewest pairs that connect a bucket's look-alikes: fewer than there are rows."""
    from scipy.sparse.csgraph import minimum_spanning_tree  # SciPy is slow to import.
    from scipy.spatial.distance import pdist, squareform

    encodings = {summaries[row].encoding for row in rows}
    if len(encodings) == 1 and encodings.pop().format not in LOSSY_FORMATS:
        return
    thumbnails = np.stack([summaries[row].thumbnail for row in rows])
    is_alike = pdist(thumbnails, "chebyshev") <= THUMBNAIL_LIMIT
    if not is_alike.any():
        return
    # To SciPy a distance of 0 means that there is no edge.
    distances = squareform(is_alike * (1 + pdist(thumbnails)))
    for first, second in zip(*minimum_spanning_tree(distances).nonzero()):
        one, other = sorted((rows[first], rows[second]))
        encoding = summaries[one].encoding
        # Saving again in the same lossless form changes no pixel, and these two have different pixels.
        if encoding != summaries[other].encoding or encoding.format in LOSSY_FORMATS:
            yield one, other
