"""What a re-identifier minimises: identity plus triplet loss, for the global feature and for the local ones."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vit.data.examples import Batch, Examples
from vit.tasks.reid.metrics import score
from vit.tasks.reid.models.base import joined
from vit.tasks.reid.training.batches import pk_batches
from vit.tasks.reid.training.losses import batch_hard_triplet
from vit.tasks.reid.training.photos import DICE, Photos
from vit.tasks.reid.training.recipes import ReidRecipe
from vit.training.objective import Forward, Objective


class WithLogits(nn.Module):
    """A module that describes images, followed by the necks."""

    def __init__(self, describer: nn.Module) -> None:
        super().__init__()
        self.describer = describer

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        views, _ = self.describer(*inputs)
        return views, self.describer.get_submodule("model.head")(views)


class Reidentification(Objective):
    dice = DICE
    together = None  # The hardest pairs are looked for in the whole batch.
    chosen_by = "map"

    def __init__(self, photos: Photos, recipe: ReidRecipe) -> None:
        self.photos = photos
        self.recipe = recipe

    def order(self, train: Examples, steps: int, batch_size: int, chance: torch.Generator) -> Tensor:
        k = self.recipe.photos_each
        return pk_batches(train["identity"].cpu(), steps, batch_size // k, k, chance)

    def training_module(self, model: nn.Module) -> nn.Module:
        return WithLogits(self.photos.describer())

    def measuring_module(self, model: nn.Module) -> nn.Module:
        return self.photos.describer()

    def losses(self, forward: Forward, batch: Batch, dice: Tensor) -> Tensor:
        views, logits = forward(*self.photos.inputs(batch, dice))
        identities = batch["identity"]
        losses = []
        for features, own_logits in zip(views.unbind(dim=1), logits.unbind(dim=1)):
            identity_loss = F.cross_entropy(own_logits.float(), identities, reduction="none")
            losses.append(
                identity_loss + batch_hard_triplet(features, identities, self.recipe.margin or None)
            )
        whole, *parts = losses
        # Half is for the global feature, and half for the local ones.
        return (whole + torch.stack(parts).mean(dim=0)) / 2 if parts else whole

    def measure(self, forward: Forward, batch: Batch) -> Batch:
        views, textures = forward(*self.photos.inputs(batch))
        columns = {name: x for name, x in batch.items() if name not in self.photos.columns}
        return columns | {"embedding": F.normalize(joined(views, textures).float())}

    def score(self, measured: Batch) -> dict[str, float]:
        """No classifier knows the validation individuals, so their loss is what their mAP lacks of 1."""
        scores = score(measured)
        if scores["map"] is None:
            raise ValueError(
                "no validation photo has a match from another camera: add such photos, or give --all-data"
            )
        return {"loss": 1 - scores["map"], "map": scores["map"], "rank_1": scores["rank_1"]}
