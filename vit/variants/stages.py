"""What the models with several stages share. Each stage is a short ViT with a width and a grid of its own."""

from dataclasses import dataclass
from typing import Any

import torch
from einops import repeat
from torch import Tensor, nn

from vit.checks import as_pair, check_at_least, check_counts, check_fraction, check_size
from vit.model import Classifier, ViTConfig
from vit.model.block import Block, Stack, drop_paths
from vit.model.config import Grid
from vit.model.patches import PatchEmbedding
from vit.model.recorder import SILENT, Recorder


@dataclass(frozen=True)
class StagedConfig:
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

    @property
    def image_shape(self) -> tuple[int, int]:
        return as_pair(self.image_size)

    def stage(self, index: int, **changes: Any) -> ViTConfig:
        shared = {
            name: getattr(self, name) for name in ("channels", "dropout", "attention_dropout", "norm_eps")
        }
        sizes = {"dim": self.dims[index], "depth": self.depths[index], "heads": self.heads[index]}
        sizes["mlp_ratio"] = self.mlp_ratios[index] if self.mlp_ratios else 4
        size = changes.setdefault("patch_size", self.patch_size)
        settings: dict[str, Any] = {"image_size": size} | shared | sizes | changes
        return ViTConfig(**settings)

    def blocks(self, index: int) -> Stack:
        rates = drop_paths(self.drop_path, sum(self.depths))[sum(self.depths[:index]) :]
        return Stack(Block(self.stage(index), rate) for rate in rates[: self.depths[index]])

    def __post_init__(self) -> None:
        check_size(self, "image_size")
        check_at_least(0, self, "num_classes")
        check_fraction(self, "drop_path")
        stages = max(1, len(self.dims)) if isinstance(self.dims, tuple | list) else 1
        check_counts(self, stages, "dims", "depths", "heads")
        check_counts(self, stages if self.mlp_ratios else 0, "mlp_ratios")
        for index in range(stages):
            self.stage(index)  # which checks the rest


class Staged(Classifier):
    no_attention_maps: str  # why attention cannot be followed back to the patches

    def encode_on_grid(self, images: Tensor, record: Recorder) -> tuple[Tensor, Grid]:
        """The last stage's tokens, and the grid on which its patches lie."""
        raise NotImplementedError

    def pool(self, tokens: Tensor) -> Tensor:
        return tokens[:, 0]

    def encode(self, images: Tensor, record: Recorder = SILENT) -> Tensor:
        return self.encode_on_grid(images, record)[0]

    def features(self, images: Tensor, record: Recorder = SILENT) -> Tensor:
        return record("features", self.pool(self.encode(images, record)))


class NormedPatches(PatchEmbedding):
    def __init__(self, config: ViTConfig) -> None:
        super().__init__(config)
        self.norm = nn.LayerNorm(config.dim)

    def forward(self, images: Tensor, record: Recorder = SILENT) -> Tensor:
        return record("patch_norm", self.norm(super().forward(images, record)))


def learned_tokens(count: int, dim: int) -> nn.Parameter:
    return nn.Parameter(nn.init.normal_(torch.empty(1, count, dim), std=0.02))


def prepend(prefix: Tensor, patches: Tensor) -> Tensor:
    """The same tokens in front of every image's patches."""
    return torch.cat([repeat(prefix, "1 n d -> b n d", b=patches.shape[0]), patches], dim=1)


def minis(family: str, config_type: type, **changes: Any) -> dict[str, Any]:
    """A single-stage family's presets for small images, of about 0.15 million parameters."""
    sizes = {"patch_size": 4, "dim": 64, "depth": 4, "heads": 2, "mlp_ratio": 2, "num_classes": 10} | changes
    return {f"{family}_mini_{side}": config_type(image_size=side, **sizes) for side in (28, 32)}
