"""A TransReID as a run saved it, with a photo and what it said of it then. It is never made again."""

import json
from pathlib import Path

import pytest

import vit

STORED = Path(__file__).parent / "reid"
BEFORE = json.loads((STORED / "answer.json").read_text(encoding="utf-8"))


@pytest.mark.slow
def test_it_gives_the_embedding_that_it_gave():
    (embedding,) = vit.embed(STORED / "photo.png", model=STORED, device="cpu").embeddings
    assert embedding.tolist() == pytest.approx(BEFORE["embedding"], abs=1e-4)


def test_it_knows_the_individuals_that_it_knew():
    (result,) = vit.predict(STORED, STORED / "photo.png", top_k=3, device="cpu")
    assert dict(result.candidates) == pytest.approx(BEFORE["similarities"], abs=1e-4)
    assert result.individual == BEFORE["individual"]
