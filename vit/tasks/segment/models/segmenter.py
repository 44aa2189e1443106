"""Segmenter (Strudel et al., 2021): classify each patch, by one linear layer or against a token for each class.

Shapes in comments are those of ViT-B/16 on 512×512 images, with 150 classes.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vit.classifier import MapSize
from vit.model import ViTConfig
from vit.model.block import Block
from vit.model.patches import to_image, to_tokens
from vit.model.positions import learned_tokens, prepend
from vit.tasks.segment.models.parts import LastLevelDecoder

HEAD_DIM = 64
FIRST_SCALE = 10.0  # Cosines lie between -1 and 1, and a sure answer needs logits further apart.


class LinearDecoder(LastLevelDecoder):
    """The classifier's head, on every patch. A 1×1 convolution is a linear layer at each place of a map."""

    def __init__(self, sizes: Sequence[MapSize], width: int, classes: int, channels: int) -> None:
        super().__init__()
        self.classify = nn.Conv2d(sizes[-1].dim, classes, 1)

    def forward(self, maps: Sequence[Tensor], images: Tensor) -> Tensor:
        return self.classify(maps[-1])  # (batch, 150, 32, 32)


class MaskTransformer(LastLevelDecoder):
    """Each class has a token, which reads the image together with the patches. Its mask is their likeness to it.

    The paper passes the likenesses through a LayerNorm across the classes. That turns any two numbers into
    1 and -1, so with two classes hardly any gradient gets through. Here they are multiplied by a learned scale.
    """

    default_width = 0  # that of the backbone's tokens
    rate_share = 0.1  # At the full rate its attention collapses, and every patch gets one class.

    def __init__(self, sizes: Sequence[MapSize], width: int, classes: int, channels: int) -> None:
        super().__init__()
        width = width or sizes[-1].dim
        config = ViTConfig(dim=width, heads=1 if width % HEAD_DIM else width // HEAD_DIM)
        self.project = nn.Linear(sizes[-1].dim, width)
        self.class_tokens = learned_tokens(classes, width)
        self.blocks = nn.Sequential(Block(config), Block(config))
        self.norm = nn.LayerNorm(width)
        self.patch_matrix = nn.Parameter(torch.randn(width, width) / math.sqrt(width))
        self.class_matrix = nn.Parameter(torch.randn(width, width) / math.sqrt(width))
        self.log_scale = nn.Parameter(torch.full((1,), math.log(FIRST_SCALE)))

    def forward(self, maps: Sequence[Tensor], images: Tensor) -> Tensor:
        rows, columns = maps[-1].shape[2:]
        patches = self.project(to_tokens(maps[-1]))  # (batch, 1024, 768)
        tokens = self.norm(self.blocks(prepend(self.class_tokens, patches)))  # (batch, 1174, 768)

        count = self.class_tokens.shape[1]
        classes = F.normalize(tokens[:, :count] @ self.class_matrix, dim=-1)  # (batch, 150, 768)
        patches = F.normalize(tokens[:, count:] @ self.patch_matrix, dim=-1)  # (batch, 1024, 768)
        cosines = patches @ classes.mT  # (batch, 1024, 150)
        return to_image(cosines * self.log_scale.exp(), (rows, columns))  # (batch, 150, 32, 32)
