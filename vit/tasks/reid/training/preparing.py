"""From a model and its data to all that a run needs, and what the model gains when the run ends."""

from dataclasses import replace
from functools import cache

import numpy as np
import torch
from torch import Tensor

from vit.data.dataset import Splits
from vit.data.examples import Batch, Examples
from vit.tasks.reid.data.sighting import shows_known_individual
from vit.tasks.reid.models.base import Reidentifier, joined
from vit.tasks.reid.models.whitening import FEWEST_INDIVIDUALS, Whitening
from vit.tasks.reid.naming import choose_threshold
from vit.tasks.reid.scoring import embed_examples, read_examples
from vit.tasks.reid.training.objective import Reidentification
from vit.tasks.reid.training.photos import FrozenPhotos, Photos
from vit.tasks.reid.training.starting import frozen_blocks
from vit.training.objective import Forward
from vit.training.plan import Plan
from vit.training.runner import images_per_batch, measure_all
from vit.training.task import Prepared
from vit.training.watcher import Watcher

ENOUGH_FOR_THRESHOLD = 5  # individuals


def prepare(plan: Plan, model: Reidentifier, splits: Splits, watcher: Watcher) -> Prepared:
    """As `Task.prepare`."""
    recipe = plan.recipe
    device = model.known.device
    _forget_conclusions(model)
    examples = read_examples(model, splits, watcher)
    learning = {name: examples[name] for name in ("train", "validation") if name in examples}

    photos = Photos(model, recipe)
    frozen = frozen_blocks(model, plan)
    # A camera's vector is learned, and enters before the first block. So with cameras the tokens keep changing.
    if frozen and device.type == "cpu" and not recipe.augments and not vars(model.config)["cameras"]:
        photos = FrozenPhotos(model, recipe, frozen)
        advance = watcher.stage("Running the frozen blocks", sum(map(len, learning.values())))
        learning = {name: photos.with_tokens(part, advance) for name, part in learning.items()}
    objective = Reidentification(photos, recipe)
    objective.measured_at_once = images_per_batch(model.config.image_shape, device)

    @cache
    def measure_split(name: str) -> Batch:
        advance = watcher.stage("Evaluating", len(splits[name]))
        return embed_examples(model, examples[name], recipe.precision, advance)

    def conclude() -> None:
        vectors = _described(objective, learning["train"], watcher)
        _fit_whitening(model, vectors, learning["train"]["identity"])
        embeddings = {"train": model.finish(vectors)}
        embeddings |= {name: measure_split(name)["embedding"] for name in splits if name != "train"}

        # The threshold is chosen among training and validation individuals, before any of the test split is known.
        _enrol(model, splits, {"train": embeddings["train"]})
        if "validation" in splits:
            threshold = choose_threshold(measure_split("validation"), others=model.known)
            _note_if_few(len(splits["validation"].classes()), watcher)
        else:
            threshold = _threshold_from_training(model, vectors, learning["train"])
        model.config = replace(model.config, threshold=threshold)
        _enrol(model, splits, embeddings)

    return Prepared(model, objective, learning["train"], learning.get("validation"), measure_split, conclude)


def _note_if_few(individuals: int, watcher: Watcher) -> None:
    if individuals < ENOUGH_FOR_THRESHOLD:
        watcher.note(
            f"The threshold between a name and unknown comes from only {individuals} individuals, so it is rough. "
            "Try `vit predict` on some strangers, and change it with --threshold."
        )


def _fit_whitening(model: Reidentifier, vectors: Tensor, identities: Tensor) -> None:
    if isinstance(model.head.whitening, Whitening) and len(identities.unique()) >= FEWEST_INDIVIDUALS:
        model.head.whitening.fit(vectors, identities, model.channel_weights())


def _threshold_from_training(model: Reidentifier, vectors: Tensor, train: Examples) -> float:
    """For a run without validation.

    Whitening draws the photos that it was fitted on far closer together than new ones will be. So where there
    are enough individuals, it is fitted on half of them for a moment, and the other half is tried.
    """
    identities = train["identity"]
    most_photos_first = identities.bincount().argsort(descending=True, stable=True)
    is_tried = torch.ones_like(identities, dtype=torch.bool)
    if isinstance(model.head.whitening, Whitening) and len(most_photos_first) >= 2 * FEWEST_INDIVIDUALS:
        is_tried = torch.isin(identities, most_photos_first[::2])
        _fit_whitening(model, vectors[~is_tried], identities[~is_tried])
    photos = {"identity": identities, "picture": train["picture"], "embedding": model.finish(vectors)}
    _fit_whitening(model, vectors, identities)
    return choose_threshold({name: column[is_tried] for name, column in photos.items()})


def _forget_conclusions(model: Reidentifier) -> None:
    """A finished run may be resumed. It goes on as the model was before `conclude`, which fits the resume file."""
    model.enrol([], model.known[:0])
    model.config = replace(model.config, threshold=0.0)
    if isinstance(model.head.whitening, Whitening):
        model.head.whitening.forget()


def _described(objective: Reidentification, examples: Examples, watcher: Watcher) -> Tensor:
    """Each photo's `joined` description, from the frozen blocks' tokens if those are at hand."""
    photos = objective.photos

    def measure(forward: Forward, batch: Batch) -> Batch:
        return {"vectors": joined(*forward(*photos.inputs(batch))).float()}

    advance = watcher.stage("Learning the individuals", len(examples))
    precision = objective.recipe.precision
    at_once = objective.measured_at_once
    return measure_all(photos.describer(), examples, measure, precision, advance, at_once)["vectors"]


def _enrol(model: Reidentifier, splits: Splits, embeddings: dict[str, Tensor]) -> None:
    names = np.concatenate([splits[name].labels for name in embeddings])
    is_known = np.concatenate([shows_known_individual(splits[name]) for name in embeddings])
    model.enrol(list(names[is_known]), torch.cat(list(embeddings.values())).cpu()[is_known])
