"""Saving models, and loading ours, transformers' and timm's. Only safetensors and JSON are read.

loading.py          `vit.load`: recognise a checkpoint, build its model, and fill in its weights
source.py           the files, from a folder or the hub
weights.py          the tensors, by name
fine_tuning.py      a model's weights as the start of another

Our own format:

native.py           writing and reading it
record.py           the images that a model has learned from
migrations.py       what earlier versions stored
loadable.py         refusing a model that would come back changed, with edits.py, attributes.py and probe.py

Other libraries' formats:

layouts.py          a table of weights' names, which is read both to load and to export
from_transformers/  a file for each of transformers' kinds of model
from_timm.py        timm's versions of our families, with timm_names.py and timm_sizes.py
timm_backbone.py    timm's other networks
"""

from vit.checkpoints.loading import load
from vit.checkpoints.native import save
from vit.checkpoints.source import CheckpointError, DownloadError

__all__ = ["CheckpointError", "DownloadError", "load", "save"]
