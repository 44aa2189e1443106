"""What a run concludes from its training photos must hold for new photos and for strangers."""

import pytest
import torch
from torch import nn

from vit.data.examples import Examples
from vit.tasks.reid.models.base import Reidentifier
from vit.tasks.reid.models.whitening import Whitening
from vit.tasks.reid.training.preparing import _fit_whitening, _threshold_from_training

WIDTH = 256
PHOTOS = 4


class OnlyWhitening(nn.Module):
    finish = Reidentifier.finish

    def __init__(self):
        super().__init__()
        self.head = nn.ModuleDict({"whitening": Whitening(WIDTH, 64)})

    def channel_weights(self):
        return torch.ones(WIDTH)


@pytest.mark.parametrize("individuals", [2, 16])
def test_new_photos_are_named_and_strangers_are_not(individuals):
    torch.manual_seed(0)
    looks = torch.randn(individuals + 50, 1, WIDTH)
    photos = looks + torch.randn(len(looks), 2 * PHOTOS, WIDTH)
    vectors = photos[:individuals, :PHOTOS].flatten(0, 1)
    identities = torch.arange(individuals).repeat_interleave(PHOTOS)
    model = OnlyWhitening()
    _fit_whitening(model, vectors, identities)
    embeddings = model.finish(vectors)

    train = Examples(identity=identities, picture=torch.arange(len(vectors)))
    threshold = _threshold_from_training(model, vectors, train)
    assert torch.equal(model.finish(vectors), embeddings)

    known = nn.functional.normalize(embeddings.unflatten(0, (individuals, PHOTOS)).sum(dim=1))
    new = model.finish(photos[:, PHOTOS:].flatten(0, 1))
    is_named = ((new @ known.T).amax(dim=1) >= threshold).float()
    assert is_named[: len(vectors)].mean() > 0.9
    assert is_named[len(vectors) :].mean() < 0.1
