import json

import numpy as np
import pytest
import torch
from PIL import Image

import vit
from tests.helpers import StopAfter, small_vit, write_class_folders
from vit.data.dataset import Split
from vit.training import default_model
from vit.training.request import Request

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.fixture
def photos(tmp_path):
    return write_class_folders(tmp_path / "photos", ["red", "blue"], count=6, side=50)


@pytest.fixture
def go_online(tmp_path, monkeypatch):
    """Call it, and a tiny checkpoint stands in for the default model."""

    def go():
        vit.save(small_vit(image_size=28, patch_size=14, depth=1, num_classes=0), tmp_path / "default")
        monkeypatch.setattr(default_model, "DEFAULT_BACKBONE", str(tmp_path / "default"))
        monkeypatch.setattr(default_model, "load", vit.load)

    return go


def plan_of(out):
    return json.loads((out / "run.json").read_text())


@pytest.mark.parametrize(
    "side, count, device, asked, start, said",
    [
        (49, 999, "cuda", {}, "frozen", "fewer than 1,000"),
        (49, 1000, "cuda", {}, "fine-tuned", "--freeze"),
        (49, 1000, "cpu", {}, "frozen", "--no-freeze"),
        (49, 1000, "cuda", {"freeze": True}, "frozen", "frozen"),
        (49, 9, "cpu", {"freeze": False}, "fine-tuned", "fine-tuned"),
        (49, 9, "cpu", {"flip": True}, "fine-tuned", "would ignore flip"),
        (49, 9, "cpu", {"flip": False, "learning_rate": 0.1}, "frozen", "frozen"),
        (49, 9, "cpu", {"fusion": "concat"}, "frozen", "frozen"),
        (49, 9, "cpu", {"image_size": (112, 224)}, "frozen", "frozen"),
        (49, 9, "cpu", {"image_size": 128}, "scratch", "such as 126"),
        (49, 9, "cpu", {"depth": 2}, "scratch", "architecture (depth)"),
        (49, 9, "cpu", {"family": "vit"}, "scratch", "architecture (family)"),
        (49, 9, "cpu", {"teacher": "runs/teacher"}, "scratch", "teacher"),
        (49, 9, "cpu", {"recipe": "photos-cpu"}, "scratch", ""),
        (49, 9, "cpu", {"model": "cnn"}, "scratch", ""),
        (48, 9, "cpu", {}, "scratch", ""),
        (48, 9, "cpu", {"freeze": True}, "frozen", "frozen"),
    ],
)
def test_the_rule(side, count, device, asked, start, said, monkeypatch):
    monkeypatch.setattr(default_model, "_is_at_hand", lambda device: True)
    train = Split.of_arrays(np.zeros((count, side, side), np.uint8), [0] * count)
    notes = []
    request = default_model.with_default_model(Request.of(**asked), train, torch.device(device), notes.append)
    assert (request.pretrained, bool(request.freeze)) == (start != "scratch", start == "frozen")
    assert said in notes[0] if said else not notes


def test_a_module_is_trained_as_it_is():
    request = Request.of(model=small_vit(), freeze=True)
    assert default_model.with_default_model(request, None, torch.device("cpu"), print) is request


def test_grey_photos_start_frozen_and_resume_so(photos, go_online, run_vit, tmp_path):
    go_online()
    for file in photos.glob("*/*.png"):
        Image.open(file).convert("L").save(file)
    with pytest.raises(KeyboardInterrupt):
        vit.train(photos, tmp_path / "run", epochs=2, watcher=StopAfter(epochs=1))
    command = ["train", photos, "--out", tmp_path / "run", "--resume"]
    assert "started with True" in run_vit(*command, "--no-freeze").err
    assert run_vit(*command, "--json").json()["recipe"] == "freeze"
    trained, start = vit.load(tmp_path / "run"), vit.load(tmp_path / "default")
    assert torch.equal(trained.pos_embed, start.pos_embed) and trained.learned_from


def test_offline_it_says_so_and_stays_from_scratch(photos, go_online, run_vit, tmp_path):
    command = ["train", photos, "--out", tmp_path / "run"]
    refused = run_vit(*command, "--freeze")
    assert refused.status == 1 and "go online" in refused.err and not (tmp_path / "run").exists()
    assert "could not be downloaded" in run_vit(*command, "--epochs", 1, "--device", "cpu").err
    go_online()
    assert run_vit(*command, "--epochs", 2, "--resume").status == 0
    assert plan_of(tmp_path / "run")["recipe_name"] == "photos-cpu"


def test_what_the_default_model_learned_from_is_not_held_out(photos, go_online, tmp_path, monkeypatch):
    go_online()
    first = vit.train(photos, tmp_path / "first", epochs=1)
    monkeypatch.setattr(default_model, "DEFAULT_BACKBONE", str(tmp_path / "first"))
    other = write_class_folders(tmp_path / "other", ["new/red", "new/blue"], count=3, side=50)
    vit.train(other / "new", tmp_path / "second", epochs=1)
    assert vit.evaluate(photos, tmp_path / "second")["images"] == first["validation"]["images"]


@pytest.mark.slow
def test_the_hub_being_out_of_reach_is_survived(photos, run_python, tmp_path):
    code = f"import vit; print(vit.train({str(photos)!r}, {str(tmp_path / 'run')!r}, epochs=1)['recipe'])"
    assert run_python(code, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path / "cache")).startswith("photos-")
