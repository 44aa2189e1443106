"""Segmentation as a task."""

from vit.tasks.classify.task import Classify
from vit.tasks.segment.from_transformers import READERS
from vit.tasks.segment.models.catalogue import FAMILIES, NAMED


class Segment(Classify):
    families = FAMILIES
    architectures = NAMED
    transformers_readers = READERS


TASK = Segment()
