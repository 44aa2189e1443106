"""The default model of clouds as a run saved it, with a training cloud and its answer. It is never made again."""

import json
import shutil
from pathlib import Path

import pytest

import vit

STORED = Path(__file__).parent / "points"


def test_it_gives_the_probabilities_that_it_gave():
    (result,) = vit.predict(STORED, STORED / "cloud.xyz", top_k=4, device="cpu")
    before = json.loads((STORED / "answer.json").read_text(encoding="utf-8"))
    assert dict(result.predictions) == pytest.approx(before, abs=1e-4)


@pytest.mark.slow
def test_it_still_knows_the_cloud_that_it_learned_from(tmp_path):
    (tmp_path / "bench").mkdir()
    shutil.copy(STORED / "cloud.xyz", tmp_path / "bench")
    with pytest.raises(ValueError, match="trained on all"):
        vit.evaluate(tmp_path, STORED, device="cpu")
