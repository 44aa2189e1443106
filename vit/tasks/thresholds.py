"""`--threshold`, for the models that keep one in their config: detectors and re-identifiers."""

from copy import copy
from dataclasses import replace

from vit.model import Classifier


def with_threshold[Model: Classifier](model: Model, threshold: float) -> Model:
    """A model with the same weights and this threshold. The one that is given stays as it is."""
    changed = copy(model)
    changed.config = replace(model.config, threshold=threshold)
    return changed
