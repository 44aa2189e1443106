import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from filelock import FileLock

import vit
from tests.helpers import StopAfter, assert_same_weights
from vit.checkpoints.fine_tuning import frozen_names, starting_from
from vit.tasks.classify.recipes import RECIPES

TINY = {"dim": 24, "depth": 2, "epochs": 4}
TINY_OPTIONS = ["--set", "dim=24", "--set", "depth=2", "--epochs", "4"]
SPLITS = [f"{split}/{colour}" for split in ("train", "test") for colour in ("red", "green", "blue")]


@pytest.mark.slow
def test_digits_are_learned_offline(tmp_path, no_plots):
    report = vit.train("digits", tmp_path, recipe="mnist-cpu", epochs=6)  # A GPU's own needs more epochs.
    assert report["validation"]["accuracy"] > 0.9 and "test" not in report
    assert vit.evaluate("digits", tmp_path) == {"split": "validation", **report["validation"]}


def test_evaluate_leaves_out_what_the_run_learned_from(class_folders, tmp_path, no_plots):
    data, out = class_folders(count=10), tmp_path / "run"
    vit.train(data, out, **TINY)
    (data / "red/0.png").rename(data / "red/renamed.png")
    class_folders(["new/red"], count=3, root="other").joinpath("new/red").rename(data / "red/new")
    scores = vit.evaluate(data, out)
    assert (scores["split"], scores["images"]) == ("unseen", 6 + 3)
    assert vit.evaluate(data, out, split="train")["images"] == 30 + 3


def test_a_finished_model_is_not_trained_over(class_folders, tmp_path, no_plots):
    data, out = class_folders(), tmp_path / "run"
    vit.train(data, out, **TINY)
    (out / "checkpoint.safetensors").unlink()
    with pytest.raises(FileExistsError, match="to resume from"):
        vit.train(data, out, resume=True, epochs=9)


def test_a_frozen_run_resumes_and_shows_no_half_trained_model(
    class_folders, model_folder, tmp_path, no_plots
):
    data, options = class_folders(), {"model": model_folder, "freeze": True, "epochs": 4}
    vit.train(data, tmp_path / "whole", **options)
    with pytest.raises(KeyboardInterrupt):
        vit.train(data, tmp_path / "halves", watcher=StopAfter(epochs=2), **options)
    assert not (tmp_path / "halves/config.json").exists()
    vit.train(data, tmp_path / "halves", resume=True)
    assert_same_weights(tmp_path / "whole", tmp_path / "halves")


def test_hostile_class_names_stay_text(class_folders, tmp_path):
    names = ["$x^$", "猫 [b]"]  # To matplotlib the first is a broken formula.
    report = vit.train(class_folders(names, count=4), tmp_path / "run", **TINY)
    pictures = {path.name for path in (tmp_path / "run").glob("*.png")}
    assert pictures == {"curves.png", "confusion.png", "mistakes.png"}
    assert vit.load(tmp_path / "run").labels == names and report["validation"]["images"] == 2


def test_the_test_split_chooses_nothing(class_folders, tmp_path, no_plots):
    data = class_folders(SPLITS)
    vit.train(data, tmp_path / "with", patience=1, **TINY)
    shutil.rmtree(data / "test")
    vit.train(data, tmp_path / "without", patience=1, **TINY)
    assert_same_weights(tmp_path / "with", tmp_path / "without")


@pytest.mark.parametrize(
    "settings", [{"patience": 3, "optimizer": "sgd"}, {"model": "cnn", "precision": "fp16"}], ids=str
)
def test_the_best_epoch_and_the_loss_scale_are_resumed_too(settings, class_folders, tmp_path, no_plots):
    data, settings = class_folders(), TINY | settings | {"device": "cpu"}  # where it is promised
    vit.train(data, tmp_path / "whole", **settings)
    with pytest.raises(KeyboardInterrupt):
        vit.train(data, tmp_path / "halves", watcher=StopAfter(epochs=2), **settings)
    vit.train(data, tmp_path / "halves", resume=True, device="cpu")
    assert_same_weights(tmp_path / "whole", tmp_path / "halves")


@pytest.mark.slow
def test_a_killed_process_can_be_resumed(run_vit, class_folders, tmp_path, no_plots):
    arguments = ["train", str(class_folders()), "--out", str(tmp_path / "run"), *TINY_OPTIONS[:-1], "30"]
    with subprocess.Popen(
        [sys.executable, "-m", "vit", *arguments], stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if line.startswith("epoch 2/"))
        process.kill()
    assert vit.load(tmp_path / "run").labels == ["blue", "green", "red"]
    run = run_vit(*arguments, "--resume", "--json")
    assert "Resuming after epoch" in run.err and len(run.json()["history"]) == 30
    assert len(list((tmp_path / "run").glob("*.safetensors"))) == 2  # the model and the checkpoint


def test_a_full_disk_leaves_the_last_checkpoint(class_folders, tmp_path, monkeypatch, no_plots):
    data, out = class_folders(), tmp_path / "run"
    vit.train(data, out, **TINY)
    before = (out / "checkpoint.safetensors").read_bytes()

    def full(tensors, path, metadata):
        Path(path).write_bytes(b"half a file")
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("safetensors.torch.save_file", full)
        vit.train(data, out, resume=True, epochs=6)
    assert (out / "checkpoint.safetensors").read_bytes() == before
    assert len(vit.train(data, out, resume=True)["history"]) == 6


def test_nothing_is_overwritten(class_folders, tmp_path, no_plots):
    data, out = class_folders(), tmp_path / "run"
    vit.train(data, out, **TINY)
    before = {path: path.read_bytes() for path in out.glob("[!.]*")}
    for folder, options, cause in [
        (out, {}, "--resume"),
        (data.parent, {"resume": True}, "not empty"),
        (data / "runs", {}, "mistaken for"),
        (out, {"resume": True, "seed": 5}, "seed 5"),
        (out, {"resume": True, "task": "fuse"}, "task fuse"),
        (out, {"resume": True, "dim": 32}, "dim 32"),
        (out, {"resume": True, "epochs": 2}, "planned for 4"),
    ]:
        with pytest.raises((FileExistsError, ValueError), match=cause):
            vit.train(data, folder, **options)
    with FileLock(out / ".vit.lock"), pytest.raises(FileExistsError, match="in use"):
        vit.train(data, out, resume=True)
    (data / "red/0.png").unlink()
    with pytest.raises(ValueError, match="not those that this run started with"):
        vit.train(data, out, resume=True)
    assert {path: path.read_bytes() for path in out.glob("[!.]*")} == before


@pytest.mark.parametrize("freeze", [True, False])
def test_fine_tuning(freeze, class_folders, model_folder, tmp_path, no_plots):
    settings = {"learning_rate": 0.01, "head_boost": 1, "image_size": 8, "epochs": 20}
    report = vit.train(
        class_folders(["red", "blue"]), tmp_path / "run", model=model_folder, freeze=freeze, **settings
    )
    before, after = vit.load(model_folder), vit.load(tmp_path / "run")
    assert (report["recipe"], report["validation"]["accuracy"]) == ("freeze" if freeze else "finetune", 1)
    assert (after.labels, after.preprocessing.size) == (["blue", "red"], (8, 8))
    assert torch.equal(before.blocks[0].attn.qkv.weight, after.blocks[0].attn.qkv.weight) == freeze
    assert vit.evaluate(tmp_path / "data", tmp_path / "run")["accuracy"] == 1


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] if name.endswith("-gpu") else [])
        for name, recipe in RECIPES.items()
        if recipe.architecture
    ],
)
def test_every_recipe_learns(name, class_folders, tmp_path, no_plots):
    shorter = {"depth": 2} if name in ("colour-gpu", "cifar10-gpu", "photos-gpu") else {}
    data = class_folders(count=10)
    report = vit.train(data, tmp_path / "run", recipe=name, epochs=5, compile=False, **shorter)
    assert (report["recipe"], report["validation"]["accuracy"]) == (name, 1)


@pytest.mark.parametrize(
    "options, cause",
    [
        ("--recipe best", "mnist-cpu"),
        ("--recipe finetune", "--model"),
        ("--freeze --model cnn", "needs --model"),
        ("--epochs 0", "epochs"),
        ("--seed -1", "seed"),
        ("--set colour=red", "no setting colour"),
        ("--set learning_rate=fast", "learning_rate"),
        ("--set flip", "NAME=VALUE"),
        ("--set seed=1", "option of its own"),
        ("--model nonesuch18", "nonesuch18"),
        ("--task paint", "classify, fuse"),
        ("--task classify --fusion mat", "takes no fusion"),
        ("--task fuse", "not a table"),
    ],
)
def test_bad_options_get_one_line_and_leave_no_folder(options, cause, run_vit, class_folders, tmp_path):
    run = run_vit("train", class_folders(count=2), "--out", tmp_path / "run", *options.split())
    assert run.status == 1 and len(run.err.splitlines()) == 1 and cause in run.err
    assert not (tmp_path / "run").exists()


def test_bad_images_are_listed_before_training(run_vit, class_folders, tmp_path):
    data = class_folders()
    for name in ("red/3.png", "blue/11.png"):
        (data / name).write_text("oops")
    run = run_vit("train", data, "--out", tmp_path / "run")
    assert run.status == 1 and "3.png" in run.err and "11.png" in run.err and not (tmp_path / "run").exists()


def test_a_diverging_run_stops_with_advice(run_vit, class_folders, tmp_path):
    run = run_vit("train", class_folders(), "--out", tmp_path / "run", "--set", "learning_rate=1e30")
    assert run.status == 1 and "lower rate" in run.err
    assert run_vit("train", tmp_path / "data", "--out", tmp_path / "run", *TINY_OPTIONS).status == 0


def test_positions_can_be_set_to_none(run_vit, class_folders, tmp_path, no_plots):
    run = run_vit(
        "train", class_folders(), "--out", tmp_path / "run", *TINY_OPTIONS, "--set", "positions=none"
    )
    assert run.status == 0 and vit.load(tmp_path / "run").config.positions == "none"


@pytest.mark.parametrize("setting", ["on_gpu=true", "fingerprints=1", "num_classes=3"])
def test_what_is_no_setting_is_named(setting, run_vit, class_folders, tmp_path):
    run = run_vit("train", class_folders(), "--out", tmp_path / "run", "--set", setting)
    assert run.status == 1 and setting.partition("=")[0] in run.err and len(run.err.splitlines()) == 1


def test_a_run_folder_remembers_that_it_began_from_a_name(class_folders, tmp_path, monkeypatch, no_plots):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        vit.train(class_folders(), "run", model="cnn", epochs=1, watcher=StopAfter(epochs=0))
    Path("cnn").mkdir()  # Now the name looks like a checkpoint's.
    assert len(vit.train("data", "run", resume=True)["history"]) == 1


def test_each_file_is_hashed_once(class_folders, tmp_path, monkeypatch, no_plots):
    hashed = []
    file_digest = hashlib.file_digest
    monkeypatch.setattr(
        hashlib, "file_digest", lambda file, kind: hashed.append(file.name) or file_digest(file, kind)
    )
    vit.train(class_folders(count=4), tmp_path / "run", **TINY)
    assert len(hashed) == len(set(hashed)) == 12


def test_a_change_of_groups_is_noticed_and_a_move_is_not(class_folders, tmp_path, no_plots):
    def write_table(folder, patient_of):
        rows = [f"{name}/{n}.png,{name},{patient_of(n)}" for name in ("red", "blue") for n in range(10)]
        (folder / "cases.csv").write_text("\n".join(["file,label,patient", *rows]))
        return folder / "cases.csv"

    data, out = class_folders(("red", "blue"), count=10), tmp_path / "run"
    report = vit.train(write_table(data, lambda n: f"P{n // 2}"), out, **TINY)
    moved = data.rename(tmp_path / "moved")
    assert vit.evaluate(moved / "cases.csv", out) == {"split": "validation", **report["validation"]}

    regrouped = write_table(moved, lambda n: f"P{n % 5}")
    with pytest.raises(ValueError, match="or on its groups"):  # Now every patient has a learned photo.
        vit.evaluate(regrouped, out)
    assert vit.evaluate(regrouped, out, group_column="none") == {"split": "unseen", **report["validation"]}
    (out / "trained-on.txt").unlink()  # The fingerprints are enough.
    with pytest.raises(ValueError, match="groups are not those"):
        vit.train(regrouped, out, resume=True)


def test_only_what_the_user_froze_is_frozen_in_a_model_that_starts_from_it():
    model = vit.create("localvit_mini_32", depth=2, num_classes=3)
    assert frozen_names(model)  # With a head, it freezes its own last feed-forward.
    model.cls_token.requires_grad_(False)
    assert frozen_names(starting_from(model, {"num_classes": 0}, new_head=True)) == ["cls_token"]
