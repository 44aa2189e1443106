"""UNETR for volumes, such as CT scans: a patch is a cube of 16×16×16 voxels.

Attention sees only a list of tokens, so the blocks are those of any ViT. The decoder is unetr.py's.
Shapes in comments are the default config's.
"""

from dataclasses import dataclass

from torch import Tensor, nn

from vit import checks
from vit.classifier import MapSize
from vit.model.positions import learned_tokens
from vit.tasks.segment.models.base import SegmentationConfig, SegmentationModel
from vit.tasks.segment.models.patch_vit import PatchViTConfig, new_blocks
from vit.tasks.segment.models.unetr import FOR_VOLUMES, UNETRDecoder

NOT_FOR_PHOTOS = (
    "this model takes volumes, not photos, so it is trained and run from Python: "
    "see docs/segmentation-models.md. For photos, take unetr_base or unetr_mini"
)


@dataclass(frozen=True, kw_only=True)
class UNETR3DConfig(SegmentationConfig):
    image_size: int | tuple[int, int] = 96  # of one slice
    slices: int = 96
    channels: int = 1
    num_classes: int = 14
    patch_size: int = 16
    dim: int = 768
    depth: int = 12
    heads: int = 12
    width: int = 16  # of the decoder

    @property
    def volume_shape(self) -> tuple[int, int, int]:
        return self.slices, *self.image_shape

    @property
    def blocks(self) -> PatchViTConfig:
        """The sizes from which the blocks are built."""
        return PatchViTConfig(dim=self.dim, depth=self.depth, heads=self.heads, qkv_bias=False, norm_eps=1e-5)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.check_choice(self, patch_size=(2, 4, 8, 16, 32))
        checks.check_at_least(1, self, "slices", "dim", "depth", "heads", "width")
        checks.check_heads(self.dim, self.heads)
        if any(side % self.patch_size for side in self.volume_shape):
            raise ValueError(f"volumes of {self.volume_shape} are not a multiple of {self.patch_size}")


def refuse_volumes(config: SegmentationConfig) -> None:
    """For the commands, which read photos."""
    if isinstance(config, UNETR3DConfig):
        raise ValueError(NOT_FOR_PHOTOS)


class UNETR3D(SegmentationModel):
    """(batch, channels, slices, height, width) → (batch, classes, slices, height, width)."""

    config: UNETR3DConfig

    def __init__(self, config: UNETR3DConfig) -> None:
        super().__init__(config)
        self.grid = tuple(side // config.patch_size for side in config.volume_shape)  # (6, 6, 6)
        self.patch_embed = nn.Conv3d(config.channels, config.dim, config.patch_size, stride=config.patch_size)
        self.pos_embed = learned_tokens(self.grid[0] * self.grid[1] * self.grid[2], config.dim)
        self.blocks = nn.ModuleList(new_blocks(config.blocks))
        self.norm = nn.LayerNorm(config.dim)
        # Of 12 blocks, MONAI reads the 4th, the 7th and the 10th, beside the last.
        self.at = [config.depth * quarter // 4 for quarter in (1, 2, 3)]
        sizes = [MapSize(config.dim, config.patch_size)] * 4
        self.head = UNETRDecoder(sizes, config.width, config.num_classes, config.channels, FOR_VOLUMES)

    def coarse_logits(self, images: Tensor) -> Tensor:
        return self.head(self.maps(images), images)

    def maps(self, volumes: Tensor) -> list[Tensor]:  # (batch, 1, 96, 96, 96)
        """What the decoder reads: four of (batch, 768, 6, 6, 6)."""
        self.check_volumes(volumes)
        x = self.patch_embed(volumes).flatten(2).mT + self.pos_embed  # (batch, 216, 768)
        after = []
        for block in self.blocks:
            x = block(x)
            after.append(x)
        chosen = [*(after[index] for index in self.at), self.norm(x)]
        return [tokens.mT.unflatten(2, self.grid) for tokens in chosen]

    def features(self, images: Tensor) -> Tensor:
        """One vector for each volume: the mean of its last tokens."""
        return self.maps(images)[-1].mean(dim=(2, 3, 4))

    def check_volumes(self, volumes: Tensor) -> None:
        if volumes.ndim == 4:
            raise ValueError(NOT_FOR_PHOTOS)
        wanted = self.config.channels, *self.config.volume_shape
        if volumes.shape[1:] != wanted:
            shape = ", ".join(map(str, wanted))
            raise ValueError(f"this model takes volumes of (batch, {shape}), not {tuple(volumes.shape)}")
