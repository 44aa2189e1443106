"""`vit.prune`: learn which heads and MLP units a model can spare, and cut them out.

The scores are trained to keep the model's own outputs, so the images need no labels.
"""

import copy
import math
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vit.data.dataset import VALIDATION_SHARE, Split
from vit.data.examples import Batch, Examples, load_pixels
from vit.data.finding import describe_passed_over, find_images
from vit.data.held_out import identified, record_of
from vit.data.tables.options import TableNeeds, TableOptions
from vit.files import PathLike, contents
from vit.model import Classifier
from vit.registry import DEFAULT_TASK, task_of
from vit.tasks.classify.sources import open_data
from vit.training.loop import Trainer
from vit.training.objective import Forward, Objective
from vit.training.recipe import Recipe
from vit.training.runner import compute_outputs
from vit.training.watcher import Watcher
from vit.variants import override, rebuilt
from vit.variants.factory import is_adaptable
from vit.variants.pruning import Scored, cut

MOST_IMAGES = 512
PENALTY = 15.0  # on the mean score, against a loss in nats
RECIPE = Recipe(epochs=1, batch_size=8, optimizer="adamw", learning_rate=0.02, warmup=0.0)


def prune(
    model: Classifier,
    data: PathLike,
    share: float,
    watcher: Watcher | None = None,
    *,
    precision: str = "auto",
    **table: Any,
) -> Classifier:
    """A copy of `model` without `share` of its heads and MLP units.

    `data` is a folder of images, or any DATA. `table` has the options of `TableOptions`.
    """
    options = TableOptions.from_keywords(table, "prune")
    if not 0 < share < 1:
        raise ValueError(f"the share to cut must be above 0 and below 1, not {share}")
    model = model.without_pretraining_parts()
    _check_prunable(model)
    images = _open_images(data, options, (watcher or Watcher()).note, model)
    if len(images) < 2:
        raise ValueError(f"{data} has only one image, and pruning needs two or more")
    sample = _choose_sample(images, model.learned_from)
    pixels = load_pixels({"sample": sample.images}, model.preprocessing, next(model.parameters()).device)[
        "sample"
    ]
    smaller = Pruner(model, Examples(pixels=pixels), watcher, precision).cut(share)
    smaller.learned_from |= record_of(sample)
    return smaller


def _choose_sample(images: Split, record: frozenset[str]) -> Split:
    """Pruning learns from its images, so it spares some on which the smaller model can be scored."""
    # Of the model's own data, it spares all that are still held out.
    if record:
        images = images.hashed()
        is_learned = np.array([digest in record for digest in images.digests()])
        if is_learned.sum() >= min(MOST_IMAGES, max(2, len(images) / 2)):
            images = images[is_learned]

    order = torch.randperm(len(images), generator=torch.Generator().manual_seed(0))
    drawn = images[order[: round(MOST_IMAGES / (1 - VALIDATION_SHARE))].numpy()]
    drawn = identified({"train": drawn}, record)["train"]
    rest, _ = drawn.divide(VALIDATION_SHARE)
    return rest[:MOST_IMAGES] if len(rest) >= 2 else drawn


def _check_prunable(model: Classifier) -> None:
    config: Any = model.config
    if not is_adaptable(config):
        raise ValueError(
            f"a {type(model).__name__} cannot be pruned: our own ViT, DeiT, DINOv2, CLIP or SigLIP can"
        )
    # The config of a pruned model refuses whatever else does not go with pruning.
    one_in_each_block = (1,) * config.depth
    override(config, {"kept_heads": one_in_each_block, "kept_units": one_in_each_block})


def _open_images(
    data: PathLike, options: TableOptions, note: Callable[[str], None], model: Classifier
) -> Split:
    """The images in a folder that has no folders inside, or else the training images of DATA."""
    path = Path(data).expanduser()
    is_flat_folder = path.is_dir() and not any(inside.is_dir() for inside in contents(path))
    passed_over: Counter[str] = Counter()
    if is_flat_folder and (files := list(find_images(path, passed_over))):
        if passed_over:
            note(describe_passed_over(path, passed_over))
        return Split.of_files(files, [""] * len(files))
    if path.is_file() and model.task != DEFAULT_TASK:  # Such a table is not one of classes.
        splits = task_of(model).open_to_score(model, data, options)
    else:
        splits = open_data(data, options, note, TableNeeds(only_scored=True))
    if "train" not in splits:
        raise ValueError(f"{data} has no train split")
    return splits["train"]


class KeepingOutputs(Objective):
    """The change from the whole model's outputs, in the column "expected", and a penalty on the scores."""

    def __init__(self, scored: Classifier, readers: list[Scored], expected: Tensor) -> None:
        self.scored = scored
        self.readers = readers
        # Measurements have a unit each, and features have one between them.
        self.variance = expected.var(dim=0) if scored.task == "regress" else expected.var()

    def losses(self, forward: Forward, batch: Batch, dice: Tensor) -> Tensor:
        self.scored.eval()  # Dropout would be blamed on the scores.
        found = forward(self.scored.preprocessing.normalize(batch["pixels"].float())).float()
        expected = batch["expected"]
        if self.scored.task == "multilabel":  # Each label is a choice between two classes, yes and no.
            found, expected = (torch.stack([x, torch.zeros_like(x)], dim=1) for x in (found, expected))
        if self.scored.labels and self.scored.task != "regress":  # The outputs are logits.
            divergence = F.kl_div(
                found.log_softmax(1), expected.log_softmax(1), reduction="none", log_target=True
            )
            change = divergence.flatten(1).sum(dim=1)
        else:  # The outputs are features or measurements.
            change = ((found - expected).square() / self.variance).mean(dim=1)
        return change + self.penalty()

    def penalty(self) -> Tensor:
        """The L1 norm, with each score counted once for every input that it multiplies."""
        scores = [
            reader.scores.relu().repeat_interleave(reader.layer.in_features // len(reader.scores))
            for reader in self.readers
        ]
        return PENALTY * torch.cat(scores).mean()


class Pruner:
    """Learns the scores once, and can then cut at any share."""

    def __init__(
        self, model: Any, examples: Examples, watcher: Watcher | None = None, precision: str = "auto"
    ) -> None:
        watcher = watcher or Watcher()
        self.model = model
        self.readers: dict[str, Scored] = {}  # the layers that read the heads and the units, by name
        self.moments: dict[str, Tensor] = {}  # XᵀX of each one's inputs

        scored = copy.deepcopy(model).float().requires_grad_(False)
        for index, block in enumerate(scored.blocks):
            block.attn.proj = Scored(block.attn.proj, block.attn.heads)
            block.mlp.fc2 = Scored(block.mlp.fc2, block.mlp.fc2.in_features)
            self.readers[f"blocks.{index}.attn.proj"] = block.attn.proj
            self.readers[f"blocks.{index}.mlp.fc2"] = block.mlp.fc2

        passes = math.ceil(MOST_IMAGES / len(examples))
        recipe = replace(RECIPE, epochs=passes, precision=precision)
        expected = self.observe(scored, examples, watcher)
        objective = KeepingOutputs(scored, list(self.readers.values()), expected)
        trainer = Trainer(scored, examples.with_columns(expected=expected), None, objective, recipe)
        trainer.advice = "Try --precision fp32" if trainer.is_in_half_precision else "Try other images"
        trainer.fit(after_step=watcher.stage("Learning scores", passes * trainer.steps_per_epoch))

    def observe(self, scored: Classifier, examples: Examples, watcher: Watcher) -> Tensor:
        """The whole model's outputs. On the way, it notes how each reading layer's inputs go together."""

        last_block = f"blocks.{len(self.model.blocks) - 1}."
        head_reads_patches = getattr(self.model.config, "pool_patches", False)

        def note(name: str, _: object, inputs: tuple[Tensor]) -> None:
            (tokens,) = inputs
            if name.startswith(last_block) and not head_reads_patches:  # Only the class token matters here.
                tokens = tokens[:, : self.model.cls_token.shape[1]]
            stride = 1 + tokens.shape[1] // 64  # Up to 64 tokens of each image are enough.
            x = F.pad(tokens[:, ::stride].flatten(0, 1), (0, 1), value=1.0)  # The ones stand for the bias.
            self.moments[name] = self.moments.get(name, 0) + x.T @ x

        with ExitStack() as hooks:
            for name, reader in self.readers.items():
                hooks.enter_context(reader.register_forward_pre_hook(partial(note, name)))
            advance = watcher.stage("Running the whole model", len(examples))
            # Sums over thousands of tokens, which a least-squares fit then reads, need fp32.
            return compute_outputs(scored, examples, scored.preprocessing, "fp32", advance)

    def cut(self, share: float) -> Classifier:
        scores = {name: reader.scores.detach() for name, reader in self.readers.items()}
        return rebuilt(self.model, *cut(self.model.state_dict(), scores, self.moments, share))
