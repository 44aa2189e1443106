"""A fused run of format 1, in which the LocalViT backbone's last feed-forward was frozen.

Commit e794964 made it from format_1's table, with the arguments below and two epochs. It is never made again.
"""

import shutil
from pathlib import Path

import pytest
import torch

import vit
from tests.stored import make

ARGUMENTS = {
    "model": "./localvit-backbone",
    "fusion": "concat",
    "optimizer": "muon",
    "feature_columns": "age,site",
    **make.COLUMNS,
}
RED_IN_EVERY_FIFTH_ROW = [0.571942, 0.488943, 0.549589, 0.568805]


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    for folder in ("format_1", "format_1_localvit"):
        shutil.copytree(Path(__file__).parent / folder, tmp_path / "stored", dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path / "stored")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # The answers are a CPU's.
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)


def test_it_predicts():
    results = vit.predict(vit.load("localvit"), "cases.csv", images="photos")
    red = [dict(result.predictions)["red"] for result in results]
    assert red[::5] == pytest.approx(RED_IN_EVERY_FIFTH_ROW, abs=2e-5)


def test_it_resumes_and_the_last_feed_forward_stays_frozen(no_plots):
    def last_feed_forward(folder, path):
        return torch.nn.utils.parameters_to_vector(vit.load(folder).get_submodule(path).parameters())

    start = last_feed_forward("localvit-backbone", "blocks.1.local")
    assert torch.equal(last_feed_forward("localvit", "backbone.blocks.1.local"), start)
    for epochs in (3, 4):  # The second time, the resume file is of today's version.
        report = vit.train("cases.csv", "localvit", resume=True, epochs=epochs, **ARGUMENTS)
        assert len(report["history"]) == epochs
        assert torch.equal(last_feed_forward("localvit", "backbone.blocks.1.local"), start)
