"""A config.json or a run.json that was edited by hand is read, or refused in one line."""

import json
import shutil
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import vit
from tests.helpers import small_vit
from vit.data.images import sample_photo
from vit.tasks.fuse.encoder import Field
from vit.tasks.fuse.model import Fused
from vit.training.plan import Plan

VALUES = [None, "x", -1, 1.5, 10**12, [], [1, 2], {"0": "cat"}]


def places(settings, above=()):
    """The keys that lead to each value, at any depth."""
    if isinstance(settings, dict | list):
        for key in settings if isinstance(settings, dict) else range(len(settings)):
            yield (*above, key)
            yield from places(settings[key], (*above, key))


def edit(path, place, value):
    settings = json.loads(path.read_text())
    reduce(getitem, place[:-1], settings)[place[-1]] = value
    path.write_text(json.dumps(settings))


@pytest.mark.slow
@given(st.data())
def test_any_edit_of_a_config(model_folder, run_vit, tmp_path, data):
    copy = shutil.copytree(model_folder, tmp_path / "copy", dirs_exist_ok=True)
    place = data.draw(st.sampled_from(list(places(json.loads((copy / "config.json").read_text())))))
    edit(copy / "config.json", place, data.draw(st.sampled_from(VALUES)))
    run = run_vit("predict", sample_photo(), "--model", copy)
    assert run.status == 0 or len(run.err.splitlines()) == 1


@pytest.mark.parametrize(
    "place, value, cause",
    [
        (["labels"], {"0": "cat", "1": "dog"}, "a list of names"),
        (["labels"], "ab", "a list of names"),
        (["preprocessing", "grey_range"], [9, 9], "black and then white"),
        (["preprocessing", "mean", 0], None, "must be numbers"),
        (["config", "dim"], -1, "dim must be"),
        (["config", "backbone", "depth"], 10**9, "1,000 blocks"),
        (["config", "fields", 0, "name"], None, "text for its name"),
        (["config", "fields", 0, "std"], "x", "numbers for its mean and std"),
    ],
)
def test_a_wrong_value_is_named(place, value, cause, tmp_path):
    vit.save(Fused.around(small_vit(num_classes=0), "concat", (Field("age"),), ["a", "b"]), tmp_path)
    edit(tmp_path / "config.json", place, value)
    with pytest.raises(ValueError, match=cause):
        vit.load(tmp_path)


@pytest.mark.parametrize("columns", [{"0": "a"}, {"label_column": 3}])
def test_a_runs_columns_are_checked(columns, tmp_path):
    stored = min(Path(__file__).parents[1].glob("stored/format_1/*/run.json"))
    Plan.read(stored).write(tmp_path / "run.json")
    edit(tmp_path / "run.json", ["columns"], columns)
    with pytest.raises(ValueError, match="cannot read"):
        Plan.read(tmp_path / "run.json")
