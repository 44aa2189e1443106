"""A frozen body gives the same features in every epoch, so they are computed once and only a head is trained."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from vit.data.examples import Examples
from vit.files import write_tensors
from vit.model import Classifier
from vit.preprocessing import Preprocessing
from vit.training.runner import compute_outputs
from vit.training.watcher import Watcher


class Body(nn.Module):
    """A model up to where its head begins."""

    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        return self.model.head_input(images)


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


def body_digest(model: Classifier) -> str:
    """A short hash of every weight but the head's."""
    return tensors_digest(x for name, x in model.state_dict().items() if not name.startswith("head."))


def tensors_digest(tensors: Iterable[Tensor], prefix: str = "") -> str:
    """A short hash of the text `prefix` and then of the tensors' bytes."""
    digest = hashlib.sha256(prefix.encode())
    for tensor in tensors:
        digest.update(tensor.cpu().flatten().contiguous().view(torch.uint8).numpy().data)
    return digest.hexdigest()[:16]


def with_features(
    examples: Examples,
    body: nn.Module,
    preprocessing: Preprocessing,
    precision: str,
    watcher: Watcher,
    cache: Path | None = None,
) -> Examples:
    """The examples with "features", the outputs of `body`, in the place of their "pixels".

    `cache` is a file that keeps the features. Its name must change with all that they depend on.
    """
    others = {name: column for name, column in examples.columns.items() if name != "pixels"}
    if cache:
        with suppress(FileNotFoundError, SafetensorError):
            features = load_file(cache)["features"].to(examples.device)
            watcher.note(f"Using the features in {cache}.")
            return Examples(features=features, **others)

    advance = watcher.stage("Computing features", len(examples))
    features = compute_outputs(body, examples, preprocessing, precision, advance)
    if cache:
        cache.parent.mkdir(parents=True, exist_ok=True)
        write_tensors(cache, {"features": features})
    return Examples(features=features, **others)
