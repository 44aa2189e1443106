"""The best epoch, a final model, TensorBoard, and finding a setting."""

import json
import shutil
import sys

import pytest
import torch
from safetensors.torch import load

import vit
from tests.helpers import StopAfter, assert_same_weights, small_vit
from vit.cli.output import watching
from vit.data.examples import Examples
from vit.data.tables.options import TableOptions
from vit.registry import find_task
from vit.tasks.classify.objective import Classification
from vit.tasks.classify.recipes import ClassificationRecipe
from vit.training.request import Request
from vit.training.watcher import Watcher

pytestmark = pytest.mark.usefixtures("no_plots")

TINY = {"dim": 24, "depth": 1, "epochs": 4, "device": "cpu"}


def folders(*splits):
    return [f"{split}/{colour}" for split in splits for colour in ("red", "blue")]


class Weights(Watcher):
    """Keeps each epoch's weights, from the resume file."""

    def __init__(self, out):
        self.out = out
        self.heads = {}

    def epoch(self, number, scores):
        self.heads[number] = load((self.out / "checkpoint.safetensors").read_bytes())["model/head.weight"]


@pytest.fixture
def misleading(class_folders):
    """Its validation labels are swapped, so learning makes their scores worse."""
    data = class_folders(folders("train", "val", "test"), count=5)
    for old, new in [("red", "was-red"), ("blue", "red"), ("was-red", "blue")]:
        (data / "val" / old).rename(data / "val" / new)
    return data


def test_the_best_epoch_is_kept_and_its_score_is_labelled(misleading, run_vit, tmp_path):
    out = tmp_path / "run"
    watcher = Weights(out)
    report = vit.train(misleading, out, watcher=watcher, **TINY)
    assert report["best_epoch"] < 4
    assert torch.equal(vit.load(out).head.weight, watcher.heads[report["best_epoch"]])
    assert report["validation"]["accuracy"] == max(
        epoch["validation_accuracy"] for epoch in report["history"]
    )
    assert report["validation"]["chose_the_epoch"] and "chose_the_epoch" not in report["test"]
    assert "(chose the epoch)" in run_vit("evaluate", misleading, "--model", out, "--split", "val").out
    assert "chose" not in run_vit("evaluate", misleading, "--model", out).out
    assert vit.evaluate(misleading / "val", out)["chose_the_epoch"]

    with pytest.raises(KeyboardInterrupt):
        vit.train(misleading, tmp_path / "parts", watcher=StopAfter(epochs=3), **TINY)
    assert_same_weights(out, tmp_path / "parts")  # A run that is stopped holds its best model so far.
    vit.train(misleading, tmp_path / "parts", resume=True, device="cpu")
    assert_same_weights(out, tmp_path / "parts")

    last = vit.train(misleading, tmp_path / "last", keep_best=False, **TINY)
    assert "best_epoch" not in last and "chose_the_epoch" not in last["validation"]
    assert torch.equal(vit.load(tmp_path / "last").head.weight, watcher.heads[4])


def test_with_class_weights_the_rare_classes_choose_too():
    labels = torch.tensor([0, 0, 0, 2])
    examples = Examples(pixels=torch.zeros(4, 3, 2, 2, dtype=torch.uint8), label=labels)
    objective = Classification(examples, 3, ClassificationRecipe(class_weights=True))
    scores = objective.score({"logits": torch.eye(3)[[0, 0, 0, 0]], "label": labels})
    assert (scores["accuracy"], scores[objective.chosen_by]) == (0.75, 0.5)


def test_a_final_model_learns_from_all_but_the_test_split(class_folders, run_vit, tmp_path):
    data, out = class_folders(folders("train", "val", "test"), count=4), tmp_path / "run"
    shutil.copy(data / "val/red/0.png", data / "test/red/copy.png")
    with pytest.raises(KeyboardInterrupt):
        vit.train(data, out, all_data=True, watcher=StopAfter(epochs=2), **TINY)
    run = run_vit("train", data, "--out", out, "--resume", "--json")
    assert "16 train, 8 test" in run.err and "test split is still held out" in run.err
    assert "validation" not in run.json() and run.json()["left_out"] == {"test": 1}
    with pytest.raises(ValueError, match="trained on all"):
        vit.evaluate(data / "val", out)
    everything = vit.evaluate(data, out, split="all")
    assert (everything["images"], everything["learned"]) == (25, 17)


def test_a_final_model_without_a_test_split_has_no_scores(class_folders, run_vit, tmp_path):
    command = ["train", class_folders(count=1), "--out", tmp_path / "run", "--all-data", "--epochs", 1]
    assert "patience needs validation" in run_vit(*command, "--set", "patience=2").err
    run = run_vit(*command)
    assert run.status == 0 and "accuracy" not in run.out + run.err
    assert run_vit(*command, "--resume").status == 0
    assert [file.name for file in (tmp_path / "run").glob("metrics*")] == ["metrics.json"]


@pytest.mark.slow
def test_tensorboard_has_each_epoch_once(class_folders, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    data, out = class_folders(), tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        vit.train(data, out, watcher=StopAfter(epochs=1), **TINY)
    with pytest.raises(KeyboardInterrupt):
        vit.train(data, out, resume=True, tensorboard=True, watcher=StopAfter(epochs=1))
    history = vit.train(data, out, resume=True)["history"]
    log = EventAccumulator(str(out / "tensorboard"), purge_orphaned_data=False).Reload()
    for name in ("train_loss", "validation_accuracy"):
        logged = [(event.step, event.value) for event in log.Scalars(name.replace("_", "/"))]
        assert logged == [(number, pytest.approx(epoch[name])) for number, epoch in enumerate(history, 1)]


def test_tensorboard_is_missed_before_any_work(class_folders, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(ValueError, match=r"\[tensorboard\]"):
        vit.train(class_folders(), tmp_path / "run", tensorboard=True)
    assert not (tmp_path / "run").exists()


def test_a_frozen_run_is_brief_and_its_model_is_not_saved_over(
    class_folders, model_folder, run_vit, tmp_path
):
    out = tmp_path / "run"
    run = run_vit(
        "train", class_folders(count=3), "--out", out, "--model", model_folder, "--freeze", "--epochs", 11
    )
    assert [line.split()[1] for line in run.err.splitlines() if line.startswith("epoch")] == [
        "3/11:", "6/11:", "9/11:", "11/11:"
    ]  # fmt: skip
    assert "had the lowest validation loss" in run.err
    before = json.loads((out / "config.json").read_text())
    with pytest.raises(FileExistsError, match="finished run"):
        vit.save(small_vit(), out)
    assert json.loads((out / "config.json").read_text()) == before


@pytest.mark.parametrize(
    "typed, meant", [("lr", "learning_rate"), ("smoothing", "label_smoothing"), ("dpeth", "depth")]
)
def test_a_setting_is_guessed_and_listed(typed, meant, run_vit):
    with pytest.raises(ValueError, match=f"no setting {typed}. Did you mean {meant}\\?"):
        Request.of(**{typed: 1})
    assert meant in run_vit("train", "--list-settings").out


def test_a_tables_other_columns_are_pointed_out(stand_in):
    table = TableOptions(stand_in.parent / "images", label_column="diagnosis", group_column="patient_id")
    notes = {"classify": [], "fuse": []}
    for task, heard in notes.items():
        find_task(task).open(stand_in, table, heard.append)
    assert "not used: age, region, smoke, diameter, biopsed. To" in notes["classify"][-1]
    assert "--fusion" not in " ".join(notes["fuse"])


def test_a_pipe_gets_a_line_of_progress_now_and_then(capsys, monkeypatch):
    monkeypatch.setattr("vit.cli.output.monotonic", iter([0, 20, 40, 40, 60]).__next__)
    with watching() as watcher:
        advance = watcher.stage("Computing features", 30)
        for _ in range(3):
            advance(8)
    assert capsys.readouterr().err.strip() == "Computing features: 16 of 30"
