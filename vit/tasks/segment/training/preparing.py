"""From a model and its data to all that the training loop takes."""

import torch
from torch import nn

from vit.data.dataset import Splits
from vit.data.examples import Examples, load_pixels
from vit.data.joining import joined
from vit.model import Classifier
from vit.tasks.segment.models.encoder_decoder import EncoderDecoder
from vit.tasks.segment.training.objective import DecoderAlone, Segmentation
from vit.tasks.segment.training.tile_set import count_tiles, read_tiles, tiles_at_once, with_maps
from vit.training.plan import Plan
from vit.training.watcher import Watcher


def prepare(
    plan: Plan, model: Classifier, splits: Splits, watcher: Watcher
) -> tuple[nn.Module, Segmentation, Examples, Examples | None]:
    """What learns, its objective, and the training and validation examples."""
    device = next(model.parameters()).device
    advance = watcher.stage("Reading images", sum(len(split) for split in splits.values()))
    tiles = read_tiles(
        model, joined([splits[name] for name in ("train", "validation") if name in splits]), advance
    )
    if "test" in splits:  # They are only checked now, so the smallest size will do.
        load_pixels({"test": splits["test"].images}, model.preprocessing.at_size((1, 1)), device, advance)

    for_training = sum(count_tiles(model, splits["train"]))
    if for_training > len(splits["train"]):
        height, width = model.preprocessing.size
        watcher.note(
            f"To keep the masks' detail, the training images are read at {model.config.scale:.0%} of their size, "
            f"in {for_training:,} tiles of {height}×{width}. --set scale=0 would squeeze each into one."
        )

    learner: nn.Module = model
    if plan.freeze and isinstance(model, EncoderDecoder):
        tiles = with_maps(tiles, model, plan.recipe.precision, watcher.stage("Computing maps", len(tiles)))
        learner = DecoderAlone(model.head)
    objective = Segmentation(tiles, model.labels, plan.recipe, model.preprocessing)
    objective.measured_at_once = tiles_at_once(device)

    places = torch.arange(len(tiles), device=device)
    repeats = plan.recipe.examples_per_tile(model.preprocessing.size)
    train = Examples(tile=places[:for_training].repeat(repeats))
    validation = Examples(tile=places[for_training:]) if "validation" in splits else None
    return learner, objective, train, validation
