"""What every segmentation model has."""

from dataclasses import dataclass

from torch import Tensor

from vit import checks
from vit.classifier import Classifier, Config
from vit.tasks.segment.legend import MOST_CLASSES, Legend
from vit.tasks.segment.models.parts import resized


@dataclass(frozen=True, kw_only=True)
class SegmentationConfig(Config):
    image_size: int | tuple[int, int] = 256  # of one tile
    channels: int = 3
    num_classes: int = 2  # with the background
    # The model's pixels for each of a photo's. With 0, every photo is squeezed into one tile.
    scale: float = 0.0
    legend: Legend | None = None  # Without one, a mask holds the numbers of the classes.

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.check_size(self, "image_size")
        checks.check_at_least(1, self, "channels")
        checks.check_at_least(2, self, "num_classes")
        checks.check_number(self, "scale")
        if self.num_classes > MOST_CLASSES:
            raise ValueError(f"{self.num_classes:,} classes are too many: the limit is {MOST_CLASSES}")
        if isinstance(self.legend, dict):  # as JSON gives it back
            object.__setattr__(self, "legend", Legend(**self.legend))
        if self.legend and len(self.legend.values) != self.num_classes:
            raise ValueError(f"the legend has {len(self.legend.values)} classes, and not {self.num_classes}")


class SegmentationModel(Classifier):
    """A classifier of pixels: (batch, channels, height, width) → (batch, classes, height, width)."""

    task = "segment"
    config: SegmentationConfig
    no_attention_maps = "a segmentation model has no class token whose attention could be followed"
    in_pieces = "coarse_logits"
    about_classes = ("legend",)

    def forward(self, images: Tensor) -> Tensor:
        return resized(self.coarse_logits(images), images.shape[2:])

    def coarse_logits(self, images: Tensor) -> Tensor:
        """The logits at the model's own resolution: (batch, classes, rows, columns)."""
        raise NotImplementedError
