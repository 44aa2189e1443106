"""From a plan to the model that it trains."""

import math
from dataclasses import replace

import numpy as np
import torch

from vit.checkpoints import load
from vit.checkpoints.fine_tuning import starting_from
from vit.data.decoding import decode_batches
from vit.data.grey_range import grey_range_of
from vit.model import Classifier
from vit.preprocessing import EARLIER_READING, Preprocessing
from vit.registry import DEFAULT_TASK
from vit.training.memory import check_model_fits
from vit.training.plan import Plan
from vit.units import units_of
from vit.variants import FAMILIES, build, named_config, override

# The settings that leave the shapes of a model's weights as they are, apart from the head's.
FREE_SETTINGS = {"image_size", "dropout", "attention_dropout", "drop_path", "merge"}
SAMPLE_FOR_MEAN = 64  # images


def new_model(plan: Plan, classes: list[str], module: Classifier | None = None) -> Classifier:
    """`module` is the model that the user gave, if they gave one and not a name. It is left as it is."""
    if module is not None:
        model = _for_classes(module, classes, plan)
    elif plan.model is not None and plan.pretrained:
        model = _for_classes(load(plan.model), classes, plan)
    else:
        config_type, _ = FAMILIES[plan.recipe.family]
        config = named_config(plan.model) if plan.model else config_type()
        config = override(config, plan.recipe.architecture | {"num_classes": len(classes)})
        check_model_fits(config, config.image_shape, plan.freeze)
        model = build(config)
    model.labels = classes
    return model


def preprocessing_for(plan: Plan, start: Preprocessing, images: np.ndarray) -> Preprocessing:
    """For a model that learns from these images. It sees the whole photo: a crop could cut off what matters."""
    if plan.is_version_1:  # A run that is resumed must see what it saw before.
        return replace(start, **EARLIER_READING)
    grey_range = grey_range_of(images, start.grey_range)
    return replace(start.uncropped(), grey_range=grey_range, colour_profiles=True)


def centred(preprocessing: Preprocessing, images: np.ndarray) -> Preprocessing:
    """For a new model. It learns dim or pale images far sooner once their mean colour is subtracted."""
    (sample,) = decode_batches([images[:: math.ceil(len(images) / SAMPLE_FOR_MEAN)]], preprocessing)
    # An unreadable file is listed with the others when all files are checked.
    readable = [pixels.flatten(1) for _, pixels in sample if isinstance(pixels, torch.Tensor)]
    if not readable:
        return preprocessing
    spread, mean = torch.std_mean(torch.cat(readable, dim=1) / 255, dim=1, correction=0)
    is_off_centre = (mean - torch.tensor(preprocessing.mean)).abs() > 2 * spread
    if not is_off_centre.any():
        return preprocessing
    return replace(preprocessing, mean=tuple(round(level, 2) for level in mean.tolist()))


def _for_classes(start: Classifier, classes: list[str], plan: Plan) -> Classifier:
    """A model with the weights of `start`, and a head for these classes."""
    settings = plan.recipe.architecture
    start = start.without_pretraining_parts()
    if (task := type(start).task) != DEFAULT_TASK:  # Its whole class is made for that task.
        raise ValueError(
            f"a model of the task {task} cannot be trained as a classifier: "
            f"add --task {task} to go on from it, or give another --model"
        )
    if fixed := settings.keys() - FREE_SETTINGS:
        raise ValueError(f"{', '.join(sorted(fixed))} is not a setting that a model with weights can change")

    # A head that has learned is kept for the same classes, and one that has not for as many classes.
    keeps_head = start.labels == classes if start.pretrained else len(start.labels) == len(classes)
    # Another task's logits mean something else, and units belong to the data that they were found in.
    if (start.pretrained and start.task != plan.task) or units_of(start.head):
        keeps_head = False
    changes = settings | {"num_classes": len(classes)}
    # The config keeps its own size, since the positions are resized as the model runs.
    size = changes.pop("image_size", None)
    model = starting_from(start, changes, new_head=not keeps_head)
    if size is not None:
        shape = override(model.config, {"image_size": size}).image_shape
        check_model_fits(model.config, shape, plan.freeze)
        model.preprocessing = model.preprocessing.at_size(shape)
    return model
