"""What the models with several stages share. Each stage is a short ViT with a width and a grid of its own."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from vit import checks
from vit.classifier import Config, MapSize
from vit.model import ViTConfig
from vit.model.block import drop_paths
from vit.model.patches import PatchEmbedding


@dataclass(frozen=True)
class StagedConfig(Config):
    image_size: int | tuple[int, int] = 224
    patch_size: int = 4  # the first stage's
    channels: int = 3
    dims: tuple[int, ...] = ()  # these four have one entry for each stage
    depths: tuple[int, ...] = ()
    heads: tuple[int, ...] = ()
    mlp_ratios: tuple[int, ...] = ()  # none: 4 everywhere
    num_classes: int = 1000
    dropout: float = 0.0
    attention_dropout: float = 0.0
    drop_path: float = 0.0
    norm_eps: float = 1e-6

    def stage(self, index: int, **changes: Any) -> ViTConfig:
        """The sizes from which this stage's parts are built."""
        patch_size = changes.get("patch_size", self.patch_size)
        settings: dict[str, Any] = {
            "image_size": patch_size,  # No part reads it, and one patch is a size that always fits.
            "patch_size": patch_size,
            "channels": self.channels,
            "dim": self.dims[index],
            "depth": self.depths[index],
            "heads": self.heads[index],
            "mlp_ratio": self.mlp_ratios[index] if self.mlp_ratios else 4,
            "dropout": self.dropout,
            "attention_dropout": self.attention_dropout,
            "norm_eps": self.norm_eps,
        }
        return ViTConfig(**settings | changes)

    def drop_paths(self, index: int) -> list[float]:
        """The rate of stochastic depth in each of this stage's blocks. It rises through the whole model."""
        first = sum(self.depths[:index])
        return drop_paths(self.drop_path, sum(self.depths))[first : first + self.depths[index]]

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.check_size(self, "image_size")
        checks.check_at_least(1, self, "patch_size", "channels")
        checks.check_at_least(0, self, "num_classes")
        checks.check_fraction(self, "dropout", "attention_dropout", "drop_path", "norm_eps")
        stages = max(1, len(self.dims)) if isinstance(self.dims, tuple | list) else 1
        checks.check_counts(self, stages, "dims", "depths", "heads")
        checks.check_counts(self, stages if self.mlp_ratios else 0, "mlp_ratios")
        for dim, heads in zip(self.dims, self.heads):
            checks.check_heads(dim, heads)


def pyramid(config: StagedConfig) -> list[MapSize]:
    """The feature maps of a model in which each stage halves both sides of the grid."""
    return [MapSize(dim, config.patch_size * 2**index) for index, dim in enumerate(config.dims)]


class NormedPatches(PatchEmbedding):
    def __init__(self, config: ViTConfig, proj: nn.Conv2d | None = None) -> None:
        super().__init__(config, proj)
        self.norm = nn.LayerNorm(config.dim)

    def forward(self, images: Tensor) -> Tensor:
        return self.norm(super().forward(images))
