"""Every size of the model in one place. The defaults are ViT-B/16 on 112×112 images."""

from dataclasses import dataclass
from typing import Literal

from vit import checks
from vit.classifier import Config, Grid


@dataclass(frozen=True)
class ViTConfig(Config):
    image_size: int | tuple[int, int] = 112  # one side, or (height, width)
    patch_size: int = 16
    patch_overlap: int = 0  # pixels that a patch also sees beyond each of its edges
    channels: int = 3
    dim: int = 768  # the width of a token
    depth: int = 12  # how many blocks
    heads: int = 12
    mlp: Literal["gelu", "depthwise"] = "gelu"
    mlp_ratio: float = 4.0  # the MLP's hidden width over dim
    num_classes: int = 1000  # 0 for no head

    dropout: float = 0.0
    attention_dropout: float = 0.0
    drop_path: float = 0.0  # stochastic depth: the last block's rate

    # Pretrained weights need these three as they were in training.
    norm_eps: float = 1e-6
    activation: Literal["gelu", "gelu_tanh"] = "gelu"
    antialias_positions: bool = True

    @property
    def grid(self) -> Grid:
        height, width = self.image_shape
        return height // self.patch_size, width // self.patch_size

    @property
    def head_dim(self) -> int:
        return self.dim // self.heads

    @property
    def hidden_dim(self) -> int:
        return round(self.dim * self.mlp_ratio)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.check_size(self, "image_size")
        checks.check_number(self, "mlp_ratio")
        checks.check_at_least(1, self, "patch_size", "channels", "dim", "depth", "heads", "hidden_dim")
        checks.check_at_least(0, self, "patch_overlap", "num_classes")
        checks.check_fraction(self, "dropout", "attention_dropout", "drop_path", "norm_eps")
        checks.check_choice(self, mlp=("gelu", "depthwise"), activation=("gelu", "gelu_tanh"))
        checks.check_heads(self.dim, self.heads)
        checks.check_whole_patches(self.image_size, self.patch_size)
