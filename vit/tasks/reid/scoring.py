"""From a split to the embeddings that are scored."""

from collections.abc import Callable

import torch

from vit.data.dataset import Split, Splits
from vit.data.examples import Batch, Examples, load_pixels
from vit.data.names import group_key
from vit.tasks.reid.models.base import Reidentifier
from vit.tasks.reid.ranking import columns_of
from vit.training.objective import Forward
from vit.training.runner import measure_all
from vit.training.watcher import Watcher


def read_examples(model: Reidentifier, splits: Splits, watcher: Watcher) -> dict[str, Examples]:
    """Each split's pixels, the model's number for each photo's camera, and all that the ranking must know."""
    device = model.known.device
    advance = watcher.stage("Reading images", sum(len(split) for split in splits.values()))
    images = {name: split.images for name, split in splits.items()}
    pixels = load_pixels(images, model.preprocessing, device, advance)
    examples = {}
    for name, split in splits.items():
        columns = columns_of(split) | {"known_camera": _known_cameras(model, split)}
        examples[name] = Examples(pixels=pixels[name], **{key: x.to(device) for key, x in columns.items()})
    return examples


def _known_cameras(model: Reidentifier, split: Split) -> torch.Tensor:
    """-1 stands for a camera that has no side information."""
    numbers = {group_key(name): index for index, name in enumerate(vars(model.config).get("cameras", ()))}
    return torch.tensor([numbers.get(group_key(sighting.camera), -1) for sighting in split.annotated()])


def embed_examples(
    model: Reidentifier, examples: Examples, precision: str, advance: Callable[[int], None]
) -> Batch:
    """Each photo's "embedding", beside the columns that the ranking needs."""

    def measure(forward: Forward, batch: Batch) -> Batch:
        images = model.preprocessing.normalize(batch.pop("pixels").float())
        embeddings = forward(images, batch.pop("known_camera"))
        return batch | {"embedding": embeddings.float()}

    return measure_all(model, examples, measure, precision, advance)
