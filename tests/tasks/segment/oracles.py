"""Other libraries, to compare with."""

from unittest.mock import patch

import pytest


def import_monai():
    """MONAI 1.6 marks two classes of its DiNTS model with a TorchScript decorator that torch 2.16 lacks."""
    with patch("torch.jit.interface", lambda kind: kind, create=True):
        return pytest.importorskip("monai")
