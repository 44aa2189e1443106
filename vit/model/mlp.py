"""The MLP: widen each token, bend it with GELU, narrow it again."""

from typing import cast

from torch import Tensor, nn

from vit.model.config import Grid, ViTConfig
from vit.model.recorder import SILENT, Recorder
from vit_kernels import depthwise_gelu
from vit_kernels.layers import Linear, Switchable, linear_gelu
from vit_kernels.reference import convolve_patches


class MLP(Switchable):
    """fc1 → GELU → fc2, on each token alone."""

    def __init__(self, config: ViTConfig) -> None:
        super().__init__()
        self.fc1 = Linear(config.dim, config.hidden_dim)
        self.act = nn.GELU(approximate="tanh" if config.activation == "gelu_tanh" else "none")
        self.drop = nn.Dropout(config.dropout)
        self.fc2 = Linear(config.hidden_dim, config.dim)

    def forward(self, x: Tensor, grid: Grid, record: Recorder = SILENT) -> Tensor:  # (batch, 50, 768)
        x = record("hidden", self.widen(x, grid, record))  # (batch, 50, 3072)
        return record("fc2", self.fc2(self.drop(x)))  # (batch, 50, 768)

    def widen(self, x: Tensor, grid: Grid, record: Recorder) -> Tensor:
        if record.active:
            return self.act(record("fc1", self.fc1(x)))
        return linear_gelu(self.fc1, self.act, x)  # the same two steps, as one


class DepthwiseMLP(MLP):
    """fc1 → depthwise 3×3 → GELU → fc2: each patch also hears from its eight neighbours.

    "Depthwise" means that each channel has a 3×3 filter of its own and sees no other channel.
    The class token has no neighbours, and goes round the convolution.
    """

    def __init__(self, config: ViTConfig) -> None:
        super().__init__(config)
        width = config.hidden_dim
        self.depthwise = nn.Conv2d(width, width, kernel_size=3, padding=1, groups=width)

    def widen(self, x: Tensor, grid: Grid, record: Recorder) -> Tensor:
        x = record("fc1", self.fc1(x))  # (batch, 50, 3072)
        weight, bias = self.depthwise.weight, cast(Tensor, self.depthwise.bias)
        if record.active:
            return self.act(record("depthwise", convolve_patches(x, weight, bias, grid)))
        return depthwise_gelu(
            x, weight, bias, grid, self.act.approximate, backend=self.backend
        )  # both as one
