"""`vit.prune`: learn which heads and MLP units a model can spare, and cut them out.

The scores are trained to keep the model's own outputs, so the images need no labels.
"""

import copy
import math
import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from vit.data.dataset import Split
from vit.data.examples import Examples, load_examples
from vit.data.images import find_images
from vit.data.sources import open_data
from vit.model import Classifier, ViTConfig
from vit.training.evaluation import compute_outputs, model_input
from vit.training.loop import Trainer
from vit.training.recipes import Recipe
from vit.training.watcher import Watcher
from vit.variants import override, rebuilt
from vit.variants.adaptable import AdaptableConfig
from vit.variants.pruning import Scored, cut

MOST_IMAGES = 512
PENALTY = 15.0  # on the mean score, against a loss in nats
RECIPE = Recipe(epochs=1, batch_size=8, optimizer="adamw", learning_rate=0.02, warmup=0.0)


def prune(
    model: Classifier,
    data: str | os.PathLike[str],
    share: float,
    watcher: Watcher | None = None,
    *,
    precision: str = "auto",
) -> Classifier:
    """A copy of `model` without `share` of its heads and MLP units. `data` is a folder of images, or any DATA."""
    if not 0 < share < 1:
        raise ValueError(f"the share to cut must be above 0 and below 1, not {share}")
    _check_prunable(model)
    watcher, path = watcher or Watcher(), Path(data).expanduser()
    if (
        path.is_dir()
        and not any(inside.is_dir() for inside in path.iterdir())
        and (files := list(find_images(path)))
    ):
        images = Split.of_files(files, [""] * len(files))
    elif (images := open_data(data).get("train", Split.of_files([], []))).labels.size == 0:
        raise ValueError(f"{data} has no train split")
    if len(images) < 2:
        raise ValueError(f"{data} has only one image, and pruning needs two or more")
    chosen = images.images[
        torch.randperm(len(images), generator=torch.Generator().manual_seed(0))[:MOST_IMAGES].numpy()
    ]
    unlabelled = {"train": Split.of_arrays(chosen, [0] * len(chosen))}
    examples = load_examples(unlabelled, ["0"], model.preprocessing, next(model.parameters()).device)["train"]
    return Pruner(model, examples, watcher, precision).cut(share)


def _check_prunable(model: Classifier) -> None:
    config: Any = model.config
    if type(config) is not ViTConfig and not isinstance(config, AdaptableConfig):
        raise ValueError(f"a {type(model).__name__} cannot be pruned: a ViT, DeiT or DINOv2 can")
    override(
        config, dict.fromkeys(["kept_heads", "kept_units"], (1,) * config.depth)
    )  # which checks the rest


class Pruner:
    """Learns the scores once, and can then cut at any share."""

    def __init__(
        self, model: Any, examples: Examples, watcher: Watcher | None = None, precision: str = "auto"
    ) -> None:
        self.model, self.examples, self.watcher = model, examples, watcher or Watcher()
        scored = copy.deepcopy(model).float().requires_grad_(False)
        self.readers: dict[str, Scored] = {}
        for index, block in enumerate(scored.blocks):
            self.readers[f"blocks.{index}.attn.proj"] = block.attn.proj = Scored(
                block.attn.proj, block.attn.heads
            )
            self.readers[f"blocks.{index}.mlp.fc2"] = block.mlp.fc2 = Scored(
                block.mlp.fc2, block.mlp.fc2.in_features
            )
        self.moments: dict[str, Tensor] = {}

        passes = math.ceil(MOST_IMAGES / len(examples))
        trainer = _ScoreTrainer(
            scored, examples, None, 1, replace(RECIPE, epochs=passes, precision=precision)
        )
        trainer.expected, trainer.penalty, trainer.has_classes = (
            self.observe(scored),
            self.penalty,
            bool(model.labels),
        )
        trainer.fit(after_step=self.watcher.stage("Learning scores", passes * trainer.steps_per_epoch))

    def observe(self, scored: Classifier) -> Tensor:
        """The whole model's outputs. On the way, it notes how each reading layer's inputs go together."""

        def note(name: str, _: object, inputs: tuple[Tensor]) -> None:
            x = F.pad(
                inputs[0][:, :: 1 + inputs[0].shape[1] // 64].flatten(0, 1), (0, 1), value=1.0
            )  # some tokens
            self.moments[name] = self.moments.get(name, 0) + x.T @ x

        with ExitStack() as hooks:
            for name, reader in self.readers.items():
                hooks.enter_context(reader.register_forward_pre_hook(partial(note, name)))
            advance = self.watcher.stage("Running the whole model", len(self.examples))
            # Sums over thousands of tokens, which a least-squares fit then reads, need fp32.
            return compute_outputs(scored, self.examples, advance=advance, precision="fp32")

    def penalty(self) -> Tensor:
        """The L1 norm, with each score counted once for every input that it multiplies."""
        return PENALTY * torch.cat([
            reader.scores.relu().repeat_interleave(reader.layer.in_features // len(reader.scores))
            for reader in self.readers.values()
        ]).mean()  # fmt: skip

    def cut(self, share: float) -> Classifier:
        scores = {name: reader.scores.detach() for name, reader in self.readers.items()}
        return rebuilt(self.model, *cut(self.model.state_dict(), scores, self.moments, share))


class _ScoreTrainer(Trainer):
    expected: Tensor
    penalty: Callable[[], Tensor]
    has_classes: bool

    def loss(self, inputs: Tensor, chosen: Tensor, dice: Tensor) -> Tensor:
        self.model.eval()  # Dropout would be blamed on the scores.
        with self.autocast():
            found = self.forward(model_input(self.train, inputs)).float()
        expected = self.expected[chosen]
        if self.has_classes:
            change = F.kl_div(
                found.log_softmax(1), expected.log_softmax(1), reduction="batchmean", log_target=True
            )
        else:
            change = F.mse_loss(found, expected) / self.expected.var()
        return change + self.penalty()
