import pytest
import torch

import vit
from tests.tasks.mae.tiny import small_mae
from vit.training.watcher import Watcher


@pytest.fixture
def checkpoint(tmp_path):
    """A saved masked autoencoder that has learned from no image."""
    torch.manual_seed(0)
    vit.save(small_mae(), tmp_path / "mae")
    return tmp_path / "mae"


@pytest.fixture
def watcher():
    """It keeps what it is told in `notes`."""

    class Listening(Watcher):
        notes = ""

        def note(self, text):
            self.notes += f"{text}\n"

    return Listening()
