"""A masked autoencoder as a run saved it, with a photo and what it made of it then. It is never made again."""

import json
from pathlib import Path

import pytest

import vit

STORED = Path(__file__).parent / "mae"
BEFORE = json.loads((STORED / "answer.json").read_text(encoding="utf-8"))


@pytest.mark.slow
def test_it_gives_the_error_that_it_gave():
    (result,) = vit.predict(STORED, STORED / "photo.png", device="cpu")
    assert result.reconstruction_error == pytest.approx(BEFORE["reconstruction_error"], rel=1e-4)


def test_its_encoder_gives_the_features_that_it_gave():
    (features,) = vit.embed(STORED / "photo.png", model=STORED, device="cpu").embeddings
    assert features.tolist() == pytest.approx(BEFORE["features"], abs=1e-4)
