"""The benchmark at a toy size. No test looks at a time."""

import json

import numpy as np
import pytest

from benchmarks import points
from benchmarks.points_tables import points as table
from tests.tasks.points.clouds import SIDES, ellipsoid

pytestmark = pytest.mark.slow


@pytest.fixture
def archive(tmp_path):
    arrays = {"classes": list(SIDES)}
    for first, split in enumerate(points.SPLITS):
        labels = arrays[f"{split}_labels"] = np.arange(9) % 3
        sides = np.array(list(SIDES.values()))[labels]
        clouds = [ellipsoid(100 * first + index, 400, own) for index, own in enumerate(sides)]
        arrays[f"{split}_points"] = (127 * np.array(clouds)).astype(np.int8)
    np.savez(tmp_path / "shapes.npz", **arrays)
    return tmp_path / "shapes.npz"


def written(folder):
    return json.loads((folder / "points-cpu.json").read_text())


def test_the_commands_and_the_forest_reach_the_table(archive, tmp_path, monkeypatch):
    monkeypatch.setattr(points, "SCAN_POINTS", 5000)
    monkeypatch.setattr(points, "REPEATS", 1)
    monkeypatch.setattr(points, "TREES", 30)
    real = points.train
    monkeypatch.setattr(points, "train", lambda data, options: real(data, [*options, "--epochs", "2"]))
    points.main(archive, run=["forest", "default", "predict"], seed=[0], out=tmp_path)

    _, (default, forest, *predictions) = table(written(tmp_path))
    assert default[1:3] == [1, 2] and forest[-2:] == ["1.000", "1.000"]
    assert [row[0] for row in predictions] == ["`vit predict` on 400 points", "`vit predict` on 5,000 points"]


def test_the_other_models_get_the_defaults_time_from_one_trial(archive, tmp_path, monkeypatch):
    def train(data, options):
        """The default has 50 epochs of one second, and any other's take two."""
        epochs = int(options[options.index("--epochs") + 1]) if "--epochs" in options else 50
        ends = [10 + (2 if "--model" in options else 1) * epoch for epoch in range(1, epochs + 1)]
        calls.append(epochs)
        return {
            "epochs": epochs,
            "epoch_ends": ends,
            "seconds": ends[-1],
            "cpu_seconds": ends[-1],
            "accuracy": 1,
        }

    calls = []
    monkeypatch.setattr(points, "train", train)
    with pytest.raises(SystemExit, match="measure that first"):
        points.main(archive, run=["pct_mini"], out=tmp_path)
    points.main(archive, run=["pct_mini", "default"], seed=[0], out=tmp_path)
    points.main(archive, run=["pct_mini"], seed=[1], out=tmp_path)
    assert calls == [50, 3, 25, 25]
    assert [run["seconds"] for run in written(tmp_path)["results"].values()] == [60, 60, 60]
