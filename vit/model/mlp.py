"""The MLP: widen each token, bend it with GELU, narrow it again."""

import torch
from torch import Tensor, nn

from vit.model.config import Grid, ViTConfig
from vit.model.patches import to_image, to_tokens
from vit.model.positions import split_prefix
from vit.model.recorder import SILENT, Recorder


class MLP(nn.Module):
    """fc1 → GELU → fc2, on each token alone."""

    def __init__(self, config: ViTConfig) -> None:
        super().__init__()
        self.fc1 = nn.Linear(config.dim, config.hidden_dim)
        self.act = nn.GELU(approximate="tanh" if config.activation == "gelu_tanh" else "none")
        self.drop = nn.Dropout(config.dropout)
        self.fc2 = nn.Linear(config.hidden_dim, config.dim)

    def forward(self, x: Tensor, grid: Grid, record: Recorder = SILENT) -> Tensor:  # (batch, 50, 768)
        x = record("fc1", self.fc1(x))  # (batch, 50, 3072)
        x = record("hidden", self.activate(x, grid, record))  # (batch, 50, 3072)
        return record("fc2", self.fc2(self.drop(x)))  # (batch, 50, 768)

    def activate(self, x: Tensor, grid: Grid, record: Recorder) -> Tensor:
        return self.act(x)


class DepthwiseMLP(MLP):
    """fc1 → depthwise 3×3 → GELU → fc2: each patch also hears from its eight neighbours.

    "Depthwise" means that each channel has a 3×3 filter of its own and sees no other channel.
    """

    def __init__(self, config: ViTConfig) -> None:
        super().__init__(config)
        width = config.hidden_dim
        self.depthwise = nn.Conv2d(width, width, kernel_size=3, padding=1, groups=width)

    def activate(self, x: Tensor, grid: Grid, record: Recorder) -> Tensor:  # (batch, 50, 3072)
        if grid == (0, 0):  # No patches. The filter still gets a gradient, of 0, as optimisers expect.
            return self.act(x + 0 * sum(parameter.sum() for parameter in self.depthwise.parameters()))
        prefix, patches = split_prefix(x, grid)  # The class token has no neighbours.
        image = self.depthwise(to_image(patches.contiguous(), grid))  # (batch, 3072, 7, 7)
        x = record("depthwise", torch.cat([prefix, to_tokens(image)], dim=1))  # (batch, 50, 3072)
        return self.act(x)
