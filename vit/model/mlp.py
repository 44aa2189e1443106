"""The MLP: widen each token, bend it with GELU, narrow it again."""

import torch
from torch import Tensor, nn

from vit.checks import checked_grid
from vit.classifier import Grid
from vit.model.config import ViTConfig
from vit.model.patches import split_prefix, to_image, to_tokens


class MLP(nn.Module):
    """fc1 → GELU → fc2, on each token alone, so the grid does not matter."""

    def __init__(self, config: ViTConfig) -> None:
        super().__init__()
        self.fc1 = nn.Linear(config.dim, config.hidden_dim)
        self.act = nn.GELU(approximate="tanh" if config.activation == "gelu_tanh" else "none")
        self.drop = nn.Dropout(config.dropout)
        self.fc2 = nn.Linear(config.hidden_dim, config.dim)

    def forward(self, x: Tensor, grid: Grid | None = None) -> Tensor:  # (batch, 50, 768)
        x = self.fc1(x)  # (batch, 50, 3072)
        x = self.act(x)
        return self.fc2(self.drop(x))  # (batch, 50, 768)


class DepthwiseMLP(MLP):
    """fc1 → depthwise 3×3 → GELU → fc2: each patch also hears from its eight neighbours.

    "Depthwise" means that each channel has a 3×3 filter of its own and sees no other channel.
    The class token has no neighbours, and goes round the convolution.
    The original ViT has no such thing, so this can wait for a second reading.
    """

    def __init__(self, config: ViTConfig) -> None:
        super().__init__(config)
        width = config.hidden_dim
        self.depthwise = nn.Conv2d(width, width, kernel_size=3, padding=1, groups=width)

    def forward(self, x: Tensor, grid: Grid | None = None) -> Tensor:  # (batch, 50, 768)
        grid = checked_grid(self, grid, tokens=x.shape[1])
        prefix, patches = split_prefix(self.fc1(x), grid)  # (batch, 1, 3072), (batch, 49, 3072)
        image = self.depthwise(to_image(patches, grid))  # (batch, 3072, 7, 7)
        x = torch.cat([prefix, to_tokens(image)], dim=1)  # (batch, 50, 3072)
        x = self.act(x)
        return self.fc2(self.drop(x))  # (batch, 50, 768)


MLPS = {"gelu": MLP, "depthwise": DepthwiseMLP}
