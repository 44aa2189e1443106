"""The resume file. That a resumed run equals an unbroken one is in tests/tasks/test_contract.py."""

import json
import shutil

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch.testing import assert_close

import vit
from tests.helpers import small_vit
from vit.training import loop


@pytest.fixture
def run(class_folders, tmp_path, no_plots):
    vit.train(class_folders(count=4), tmp_path / "run", dim=12, depth=1, epochs=1, device="cpu")
    return tmp_path / "run"


def edit_plan(run, change):
    plan = json.loads((run / "run.json").read_text())
    change(plan)
    (run / "run.json").write_text(json.dumps(plan))


def edit_file(run, change):
    with safe_open(run / "checkpoint.safetensors", "pt") as file:
        names, notes = file.keys(), file.metadata()
        tensors = {name: file.get_tensor(name).clone() for name in names}
    change(tensors, notes)
    save_file(tensors, run / "checkpoint.safetensors", notes)


def delete(run, name):
    (run / name).unlink()


MOMENT = "AdamW/head.bias/exp_avg"


@pytest.mark.parametrize(
    "edit, change, cause",
    [
        (edit_plan, lambda plan: plan["recipe"].update(optimizer="adamw"), "trained with Muon"),
        (edit_plan, lambda plan: plan["recipe"].update(optimizer="sgd"), "this run uses SGD"),
        (edit_plan, lambda plan: plan["recipe"].update(learning_rate=0.5), "learning_rate"),
        (edit_plan, lambda plan: plan.update(freeze=True), "another model's"),
        (edit_plan, lambda plan: plan.update(seed="one"), "seed"),
        (edit_plan, lambda plan: plan.update(options=None), "options must be a dictionary"),
        (edit_plan, lambda plan: plan.update(columns=None), "columns must be a dictionary"),
        (delete, "run.json", "has lost its run.json"),
        (edit_plan, lambda plan: plan.update(task="paint"), "unknown task"),
        (edit_plan, lambda plan: plan.update(format_version=99), "upgrade"),
        (edit_file, lambda tensors, notes: notes.update(format_version="99"), "upgrade"),
        (edit_file, lambda tensors, notes: notes.pop("history"), "lacks 'history'"),
        (edit_file, lambda tensors, notes: notes.update(frozen='["head.bias"]'), "trained head.bias there"),
        (edit_file, lambda tensors, notes: tensors.pop("model/head.bias"), "missing weights: head.bias"),
        (edit_file, lambda tensors, notes: tensors.pop(MOMENT), "state for head.bias"),
        (edit_file, lambda tensors, notes: tensors.update({MOMENT: torch.zeros(1)}), "state for head.bias"),
    ],
)
def test_what_does_not_fit_gets_one_line_and_changes_nothing(edit, change, cause, run, run_vit):
    edit(run, change)
    before = {path: path.read_bytes() for path in run.iterdir()}
    result = run_vit("train", run.parent / "data", "--out", run, "--resume", "--epochs", 2)
    assert result.status == 1 and cause in result.err.splitlines()[-1]
    assert {path: path.read_bytes() for path in run.iterdir()} == before


def test_the_file_of_a_run_with_the_same_shapes_is_refused(run, tmp_path):
    vit.train(tmp_path / "data", tmp_path / "other", dim=12, depth=1, epochs=1, seed=5, device="cpu")
    shutil.copy(tmp_path / "other/checkpoint.safetensors", run)
    with pytest.raises(ValueError, match="trained with seed 5, and this run has 0"):
        vit.train(tmp_path / "data", run, resume=True, epochs=2)


def test_a_head_is_not_resumed_on_another_frozen_body(class_folders, tmp_path, no_plots):
    data, out, model = class_folders(count=4), tmp_path / "run", small_vit()
    vit.train(data, out, model=model, freeze=True, epochs=1)
    with pytest.raises(ValueError, match="trained with the frozen body"):
        vit.train(data, out, model=small_vit(), resume=True, epochs=2)
    assert len(vit.train(data, out, model=model, resume=True, epochs=2)["history"]) == 2


def test_regrouped_parameters_keep_their_own_state(run, tmp_path, monkeypatch):
    def backwards(model, recipe):
        optimizers = make_optimizers(model, recipe)
        for optimizer in optimizers:
            optimizer.param_groups.reverse()
            for group in optimizer.param_groups:
                group["params"].reverse()
        return optimizers

    regrouped = shutil.copytree(run, tmp_path / "regrouped")
    vit.train(tmp_path / "data", run, resume=True, epochs=2, device="cpu")
    make_optimizers = loop.make_optimizers
    monkeypatch.setattr(loop, "make_optimizers", backwards)
    vit.train(tmp_path / "data", regrouped, resume=True, epochs=2, device="cpu")
    assert_close(vit.load(regrouped).state_dict(), vit.load(run).state_dict())
