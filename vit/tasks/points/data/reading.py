"""From files to the points that a model takes."""

from collections.abc import Callable, Iterable, Iterator
from itertools import batched

import numpy as np
import torch

from vit.data.dataset import DataError, Splits
from vit.data.decoding import InMemory, Item, NoImage
from vit.data.examples import Examples, number_labels
from vit.files import PathLike
from vit.tasks.points.data.formats import CloudError, read_shape
from vit.tasks.points.data.resampling import candidates, spread_evenly

FILES_AT_ONCE = 128  # Only their candidates are held together, and one whole file at a time.


def read_cloud(path: PathLike, count: int) -> np.ndarray:
    """(count, 3) in float32: centred, in the unit sphere, and the very same whatever the order in the file."""
    return spread_evenly([candidates(read_shape(path), count)], count)[0]


def read_clouds(items: Iterable[Item], count: int) -> list[np.ndarray | CloudError]:
    """For each item, what `read_cloud` gives or raises. It is much quicker for many."""
    found = [_candidates_of(item, count) for item in items]
    clouds = iter(spread_evenly([x for x in found if isinstance(x, np.ndarray)], count))
    return [x if isinstance(x, CloudError) else next(clouds) for x in found]


def _candidates_of(item: Item, count: int) -> np.ndarray | CloudError:
    if isinstance(item, NoImage):
        return CloudError(f"{item}: {item.cause}")
    if isinstance(item, InMemory):
        return CloudError(f"{item}: this is an image, and the model takes point clouds")
    try:
        return candidates(read_shape(item), count)
    except CloudError as error:
        return CloudError(str(error))  # without the traceback, which holds on to the file's contents


def load_clouds(
    splits: Splits, classes: list[str], count: int, device: torch.device, advance: Callable[[int], None]
) -> dict[str, Examples]:
    """Each split's "points" and "label". Every file is read before anything is raised."""
    labels, problems = number_labels(splits, classes)
    points = {name: torch.empty(len(split), count, 3) for name, split in splits.items()}
    for name, split in splits.items():
        for row, cloud in enumerate(_each_cloud(split.images, count)):
            if isinstance(cloud, CloudError):
                problems.append(str(cloud))
            else:
                points[name][row] = torch.from_numpy(cloud)
            advance(1)
    if problems:
        raise DataError(f"{len(problems)} bad clouds or labels: mend or remove them", problems)
    return {name: Examples(points=points[name].to(device), label=labels[name].to(device)) for name in splits}


def _each_cloud(files: Iterable[str], count: int) -> Iterator[np.ndarray | CloudError]:
    for some in batched(files, FILES_AT_ONCE):
        yield from read_clouds(some, count)
