"""All that follows the backbone's features."""

import torch
from torch import Tensor, nn

from vit.tasks.reid.models.whitening import Whitening


class BNNeck(nn.Module):
    """BatchNorm between a feature and its classifier (Luo et al., 2019).

    The triplet loss wants features that are free to move, and the classifier wants them spread around the
    origin. So the first reads them before the norm, and the second after it.
    """

    def __init__(self, dim: int, identities: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(dim)
        self.norm.bias.requires_grad_(False)  # It stays 0, so the features stay centred.
        self.classifier = nn.Linear(dim, identities, bias=False)
        nn.init.normal_(self.classifier.weight, std=0.001)

    def forward(self, features: Tensor) -> Tensor:  # (batch, dim)
        return self.classifier(self.norm(features))  # (batch, identities)


class Head(nn.Module):
    """The necks serve training alone. The whitening and the known individuals are filled in when it ends."""

    known: Tensor

    def __init__(
        self, dim: int, views: int, textures: int, identities: int, known: int, whitening: int
    ) -> None:
        super().__init__()
        self.dim = dim
        width = (views + textures) * dim
        self.necks = nn.ModuleList(BNNeck(dim, identities) for _ in range(views))
        self.whitening = Whitening(width, whitening) if whitening else nn.Identity()
        self.register_buffer("known", torch.zeros(known, width))

    def forward(self, views: Tensor) -> Tensor:  # (batch, views, dim)
        logits = [neck(view) for neck, view in zip(self.necks, views.unbind(dim=1))]
        return torch.stack(logits, dim=1)  # (batch, views, identities)
