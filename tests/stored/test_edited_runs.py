"""Runs that a released version made, whose data or settings were edited afterwards."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import vit
from tests.stored import make


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "format_1", tmp_path / "stored"))


def test_after_its_groups_change_nothing_that_a_run_learned_from_is_scored():
    before = vit.evaluate("cases.csv", "fused", images="photos")
    table = pd.read_csv("cases.csv")
    table["patient"] = [f"Q{row % 5}" for row in range(len(table))]
    table.to_csv("cases.csv", index=False)

    assert vit.evaluate("cases.csv", "fused", images="photos") == before | {"split": "unseen"}
    with pytest.raises(ValueError, match="no validation split"):
        vit.evaluate("cases.csv", "fused", images="photos", split="validation")
    with pytest.raises(ValueError, match="groups are not those"):
        make.resume("fused")


def test_a_run_that_was_resumed_still_knows_its_data(no_plots):
    make.resume("fused")
    assert make.evaluate("fused")["split"] == "validation"
