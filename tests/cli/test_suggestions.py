"""What a message suggests works when it is pasted into a shell, in each command that prints it."""

import re
import shlex

import pytest

import vit
from tests.helpers import small_vit, write_class_folders

pytestmark = pytest.mark.usefixtures("no_plots")

ODD = 'Bob\'s "new" $HOME'
WORD = r"""(?:'[^']*'|"[^"]*"|[^\s,)'"])+"""  # as a shell reads one


def pasted(message, option):
    """The first use of this option in the message, with its value."""
    return shlex.split(re.search(f"{option} {WORD}", message)[0])


@pytest.fixture
def folder(tmp_path):
    """It has images of two classes, and a model for them."""
    folder = write_class_folders(tmp_path / ODD, ["red", "blue"], 10)
    model = small_vit(depth=1, num_classes=2)
    model.labels = ["blue", "red"]
    vit.save(model, tmp_path / f"{ODD} model")
    return folder


def command(name, folder, out="out", **columns):
    """A quick command on a table with these further columns, each a function of the row's number."""
    import pandas as pd

    files = sorted(folder.glob("*/*.png"))
    table = {
        "file": [path.relative_to(folder) for path in files],
        "label": [path.parent.name for path in files],
    }
    table |= {column: list(map(cell, range(len(files)))) for column, cell in columns.items()}
    pd.DataFrame(table).to_csv(folder / "table.csv", index=False)
    out = folder.with_name(f"{ODD} {out}")
    own = {
        "train": ["--out", out, "--epochs", 1],
        "crossval": [
            "--out",
            out,
            "--epochs",
            1,
            "--folds",
            2,
            "--fusion",
            "concat",
            "--feature-columns",
            "age",
        ],
        "evaluate": [],
        "prune": ["--out", out],
    }
    return [name, folder / "table.csv", "--model", folder.with_name(f"{ODD} model"), *own[name]]


def age(row):
    return 30 + row * 7 % 13


@pytest.mark.slow
@pytest.mark.parametrize("name", ["train", "crossval", "evaluate", "prune"])
def test_the_split_column(name, folder, run_vit):
    splits = {f"{ODD} {side}": lambda row, side=side: "train" if row % side else "test" for side in (4, 5)}
    words = command(name, folder, age=age, **splits)
    refused = run_vit(*words)
    assert refused.status == 1
    assert run_vit(*words, *pasted(refused.err, "--split-column")).status == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["train", "crossval"])
def test_the_group_column(name, folder, run_vit):
    words = command(name, folder, age=age, **{"case's\nid": lambda row: f"C{1000 + row // 2}"})
    refused = run_vit(*words)
    assert refused.status == 1
    assert run_vit(*words, *pasted(refused.err, "--group-column")).status == 0


@pytest.mark.parametrize("name", ["train", "crossval", "evaluate", "prune"])
@pytest.mark.parametrize("option, second", [("--label-column", "class"), ("--image-column", "path")])
def test_a_command_has_the_option_that_it_asks_for(name, option, second, folder, run_vit):
    words = command(name, folder, age=age, **{second: lambda row: "0.png" if second == "path" else "x"})
    assert option in run_vit(*words).err
    assert "there is no column 'other'" in run_vit(*words, option, "other").err


@pytest.mark.slow
def test_a_pruned_model_is_scored_as_it_says(folder, run_vit):
    said = run_vit(*command("prune", folder)).out
    assert run_vit("evaluate", folder, *pasted(said, "--model")).status == 0


@pytest.mark.slow
def test_a_pruned_backbone_is_not_offered_for_scoring(folder, run_vit, tmp_path):
    vit.save(small_vit(depth=1, num_classes=0), tmp_path / "body")
    run = run_vit("prune", folder, "--model", tmp_path / "body", "--out", tmp_path / "out")
    assert run.status == 0 and "evaluate" not in run.out


@pytest.mark.slow
def test_a_finished_run_is_offered_only_what_works(folder, run_vit):
    words = command("train", folder)
    out = words[words.index("--out") + 1]
    assert run_vit(*words).status == 0
    assert "--resume" in run_vit(*words).err
    assert run_vit(*words, "--resume").status == 0

    (out / "checkpoint.safetensors").unlink()
    refused = run_vit(*words).err
    assert "--resume" not in refused
    assert run_vit(*command("train", folder, out="next"), *pasted(refused, "--model")).status == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["train", "crossval"])
def test_a_diverged_run_in_fp32_is_offered_a_lower_rate_alone(name, folder, run_vit):
    words = [*command(name, folder, age=age), "--set", "learning_rate=1e30", "--device", "cpu"]
    refused = run_vit(*words).err
    assert pasted(refused, "--set") == ["--set", "learning_rate=1e+29"] and "--precision" not in refused
    assert "--precision fp32" in run_vit(*words, "--precision", "bf16").err


@pytest.mark.slow
def test_another_hospitals_patients_with_the_same_ids_are_scored_as_it_says(folder, run_vit, tmp_path):
    ids = {"patient_id": lambda row: f"P{row // 2}"}
    words = command("train", folder, **ids)
    assert run_vit(*words).status == 0
    other = write_class_folders(tmp_path, ["other/red", "other/blue"], 10) / "other"
    table = command("evaluate", other, **ids)[1]
    scoring = ["evaluate", table, "--model", words[words.index("--out") + 1], "--json"]
    said = run_vit(*scoring).err
    assert run_vit(*scoring, *pasted(said, "--group-column")).json()["images"] == 20


def test_another_programs_option_is_answered_with_our_setting(run_vit):
    assert "--set learning_rate=" in run_vit("train", "pets", "--out", "run", "--lr", "1e-3").err
    assert "--set" not in run_vit("predict", "a.jpg", "--lr", "1e-3").err
