"""Saving models, and loading ours, transformers' and timm's. Only safetensors and JSON are read."""

from vit.checkpoints.loading import load
from vit.checkpoints.native import save
from vit.checkpoints.source import CheckpointError, DownloadError

__all__ = ["CheckpointError", "DownloadError", "load", "save"]
