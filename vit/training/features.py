"""A frozen backbone's features, computed once and kept on disk."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from vit.data.examples import Examples
from vit.files import write_tensors
from vit.model import Classifier
from vit.speed.precision import precision_for
from vit.tasks.fuse.fusions import REGIONS
from vit.tasks.fuse.model import adapt
from vit.training.evaluation import compute_outputs
from vit.training.watcher import Watcher


def cached_features(
    backbone: Classifier,
    images: Examples,
    digests: Sequence[str],
    folder: Path,
    precision: str,
    watcher: Watcher,
) -> Examples:
    """The file's name is a hash of the weights, the settings, the precision and the pixels, so it is never stale."""
    settings = (backbone.config, backbone.preprocessing, REGIONS, precision_for(backbone, precision))
    key = hashlib.sha256(repr((settings, list(digests))).encode())
    for tensor in backbone.state_dict().values():
        key.update(tensor.cpu().flatten().contiguous().view(torch.uint8).numpy())
    path = folder / f"features-{key.hexdigest()[:16]}.safetensors"

    with suppress(FileNotFoundError, SafetensorError):
        features = load_file(path)["features"].to(images.labels.device)
        watcher.note(f"Using the features in {path}.")
        return Examples(features, images.labels)
    advance = watcher.stage("Computing features", len(images))
    features = compute_outputs(backbone, images, partial(adapt, backbone), advance, precision)
    folder.mkdir(parents=True, exist_ok=True)
    write_tensors(path, {"features": features})
    return Examples(features, images.labels)
