"""A frozen body gives the same features in every epoch, so they are computed once and only a head is trained."""

from pathlib import Path

import torch
from torch import Tensor, nn

from vit.data.examples import Batch, Examples
from vit.model import Classifier
from vit.preprocessing import Preprocessing
from vit.training import distributed
from vit.training.extractor import extracting
from vit.training.objective import Forward
from vit.training.runner import Runner
from vit.training.watcher import Watcher

IMAGES_AT_ONCE = 64


class Body(nn.Module):
    """A model up to where its head begins, or with `method="features"` up to its one vector for each image."""

    def __init__(self, model: Classifier, method: str = "head_input") -> None:
        super().__init__()
        self.model = model
        # In most models the two are the same. Under one name they share their entries in the cache.
        is_same = getattr(model.head_input, "__func__", None) is Classifier.head_input
        self.method = "features" if is_same else method

    def forward(self, images: Tensor) -> Tensor:
        return getattr(self.model, self.method)(images)


@torch.no_grad()
def read_by_head(model: Classifier, images: Tensor) -> Tensor | None:
    """What the model's `forward` gives its head, or None if its answer is not simply the head's."""
    calls = []

    def note(head: nn.Module, inputs: tuple[Tensor, ...], logits: Tensor) -> Tensor:
        # A new head answers with zeros, which would hide what is done to its answer afterwards.
        stand_in = torch.arange(logits.numel(), device=logits.device).reshape(logits.shape).to(logits.dtype)
        calls.append((inputs, stand_in.clone()))
        return stand_in

    with model.eval().head.register_forward_hook(note):
        answer = model(images, *model.blank_inputs(images))
    if len(calls) != 1:
        return None
    inputs, stand_in = calls[0]
    return inputs[0] if inputs and same_features(answer, stand_in) else None


def same_features(first: Tensor, second: Tensor) -> bool:
    """Up to the order of the sums."""
    return first.shape == second.shape and torch.allclose(first, second, rtol=1e-3, atol=1e-4, equal_nan=True)


@torch.no_grad()
def check_freezable(model: Classifier, examples: Examples) -> None:
    """A head that is trained on `head_input` is of use only if that is what `forward` gives it."""
    (batch,) = examples.batches([torch.arange(1, device=examples.device)])
    images = model.preprocessing.normalize(batch["pixels"].float()).to(next(model.parameters()).dtype)
    read = read_by_head(model, images)
    if read is None or not same_features(read, model.head_input(images)):
        raise ValueError(
            f"{type(model).__name__} cannot be frozen, since its `forward` is not head(features(images)): "
            "override `pool` or `features` in place of `forward`"
        )


def with_features(
    examples: Examples,
    body: nn.Module,
    preprocessing: Preprocessing,
    precision: str,
    watcher: Watcher,
    cache: Path | None = None,
) -> Examples:
    """The examples with "features", the outputs of `body`, in the place of their "pixels".

    Only images that the user's cache lacks are computed. `cache` is a folder to use in its place.
    """
    runner = Runner(body, precision)
    everyone = torch.arange(len(examples), device=examples.device)
    own = everyone[distributed.rank() :: distributed.world_size()]

    def extract_own(forward: Forward) -> Batch:
        advance = watcher.stage("Computing features", len(own))
        batches = examples.batches(own.split(IMAGES_AT_ONCE)) if len(own) else []
        images = (image for batch in batches for image in batch["pixels"].cpu())
        with extracting(forward, body, preprocessing, runner.dtype, cache) as extractor:
            # Each process fills its own rows and leaves the others zero, so the sum over all is the whole.
            features = torch.zeros(len(examples), *extractor.shape)
            for number, row in extractor.features(zip(own.tolist(), images)):
                features[number] = row
                advance()
        return {"features": distributed.add_up(features.to(examples.device))}

    others = {name: column for name, column in examples.columns.items() if name != "pixels"}
    return Examples(**runner.run(extract_own), **others)
