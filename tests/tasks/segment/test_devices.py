"""Segmentation on a pretend card and in two processes, beyond what the contract asks of every task."""

import json

import pytest
from PIL import Image

import vit
from tests.helpers import small_vit
from tests.tasks.segment.tiny import draw, write_set
from vit.training.loop import Trainer

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_plots")]

FROZEN = {"freeze": True, "grid": 4, "crop": 16}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("data"), {"train": 6, "val": 2, "test": 2})


def train_on_card(data, out, **settings):
    vit.train(data, out, model=small_vit(num_classes=0, depth=1), epochs=1, width=4, batch_size=2, **settings)


@pytest.mark.parametrize("settings", [FROZEN, {"flip": True}], ids=["frozen", "whole"])
def test_a_step_does_not_wait_for_the_card(settings, data, card, tmp_path, monkeypatch):
    def update(trainer, step, original=Trainer.update):
        original(trainer, step)
        waits.append(card.syncs.total())

    waits = []
    monkeypatch.setattr(Trainer, "update", update)
    train_on_card(data, tmp_path / "run", **settings)
    assert len(waits) > 2 and len(set(waits[1:])) == 1, card.syncs  # The loss is read after the first step.


def test_maps_that_outgrow_the_card_are_learned_and_a_large_photo_is_predicted(
    data, card, tmp_path, monkeypatch
):
    monkeypatch.setattr("vit.data.examples.RESIDENT_BYTES", 0)
    train_on_card(data, tmp_path / "run", **FROZEN)
    Image.fromarray(draw(0, (90, 120))[0]).save(tmp_path / "large.png")
    assert vit.predict(tmp_path / "run", tmp_path / "large.png", out=tmp_path / "results")["errors"] == 0
    with Image.open(tmp_path / "results/masks/large.png") as mask:
        assert mask.size == (120, 90)


def test_two_processes_train_a_backbone_with_idle_weights_and_score_the_saved_model(data, tmp_path, torchrun):
    """No map passes through SigLIP's pooling. Without validation, no score brings the BatchNorms into line."""
    options = ["--model", "siglip_mini_32", "--all-data", "--epochs", "2", "--set", "width=4", "--json"]
    done = torchrun("-m", "vit", "train", data, "--out", tmp_path / "run", "--device", "cpu", *options)
    assert done.returncode == 0, done.stderr
    scores = vit.evaluate(data, tmp_path / "run", device="cpu")
    assert scores["classes"] == json.loads(done.stdout)["test"]["classes"]
