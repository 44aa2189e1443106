"""Models whose logits are known without training, and truths that are held in memory."""

from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import nn

from vit.data.dataset import Split, image_digest
from vit.tasks.segment.legend import Legend
from vit.tasks.segment.models.base import SegmentationConfig, SegmentationModel
from vit.tasks.segment.truth import Truth


class PerPixel(SegmentationModel):
    """It looks at one pixel at a time, so tiles cannot change its answer."""

    def __init__(self, classes=3, tile=16, scale=1.0, **settings):
        super().__init__(SegmentationConfig(image_size=tile, num_classes=classes, scale=scale, **settings))
        torch.manual_seed(0)
        self.head = nn.Conv2d(self.config.channels, classes, 1, bias=False)

    def coarse_logits(self, images):
        return self.head(images)

    def features(self, images):
        """How rough the picture is, across and down."""
        return torch.stack([images.diff(dim=dim).abs().mean(dim=(1, 2, 3)) for dim in (2, 3)], dim=1)


def brightest_channel(**settings):
    model = PerPixel(**settings)
    model.head.weight.data = torch.eye(3)[..., None, None]
    model.labels = ["red", "green", "blue"]
    return model


def painted(mask):
    """The photo for which `brightest_channel` gives this mask."""
    return Image.fromarray(200 * np.eye(3, dtype=np.uint8)[mask])


def noise(height, width, seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 3), dtype=np.uint8))


@dataclass(frozen=True)
class HeldTruth(Truth):
    mask: np.ndarray

    def read(self):
        return self.mask

    def digest(self):
        return image_digest(self.mask)


def split_of(folder, photos, masks, names=None):
    paths = [folder / name for name in names or [f"{index}.png" for index in range(len(photos))]]
    for photo, path in zip(photos, paths):
        photo.save(path)
    truths = [HeldTruth((), Legend("grey", ()), mask.shape, mask.astype(np.uint8)) for mask in masks]
    files = Split.of_files(paths, [""] * len(paths))
    return Split(files.images, files.labels, annotations=np.array(truths, dtype=object))
