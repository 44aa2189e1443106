"""How good a classifier of point clouds does `vit train` give, and how soon, beside a random forest?

ARCHIVE is an .npz with `classes`, `train_points`, `train_labels`, `test_points` and `test_labels`.
It is unpacked into class folders. Each command is a process of its own on the CPU, timed from its start.
"""

import tempfile
import time
from pathlib import Path
from statistics import mean, median
from typing import Annotated

import numpy as np
import torch
import trimesh
import typer
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import accuracy_score, balanced_accuracy_score

import vit
from benchmarks.report import RESULTS, plain_errors
from benchmarks.runs import (
    SEEDS,
    TRIAL_EPOCHS,
    Row,
    Store,
    check_names,
    fitting_epochs,
    timed,
    timed_training,
)
from vit.cli.output import say
from vit.tasks.points.training.starting import DEFAULT_MODEL

OTHERS = ("pct_mini", "point_transformer_mini")
RUNS = ("default", *OTHERS, "forest", "predict")
SPLITS = ("train", "test")
CELLS = 6  # along each side of the forest's grid
TREES = 300
SCAN_POINTS = 1_000_000
REPEATS = 3  # of `vit predict`

Arrays = dict[str, np.ndarray]


def read_archive(path: Path) -> Arrays:
    names = ["classes", *(f"{split}_{column}" for split in SPLITS for column in ("points", "labels"))]
    archive = np.load(path)
    if missing := [name for name in names if name not in getattr(archive, "files", ())]:
        raise ValueError(f"{path} has no array called {missing[0]}")
    with archive:
        return {name: archive[name] for name in names}


def unpack(arrays: Arrays, folder: Path) -> None:
    for split in SPLITS:
        labels = arrays["classes"][arrays[f"{split}_labels"]]
        for number, (points, label) in enumerate(zip(arrays[f"{split}_points"], labels)):
            (folder / split / label).mkdir(parents=True, exist_ok=True)
            np.save(folder / split / label / f"{number}.npy", points)


def train(data: Path, options: list[str]) -> Row:
    times, report, _ = timed_training(str(data), options, torch.get_num_threads())
    return {
        **times,
        "parameters": report["parameters"],
        "validation_accuracy": report["validation"]["accuracy"],
        "accuracy": report["test"]["accuracy"],
        "balanced_accuracy": report["test"]["balanced_accuracy"],
    }


def matching_options(model: str, data: Path, store: Store) -> list[str]:
    """With as many epochs as fit in the default's time. They are kept, so that later seeds get the same."""
    stored = store.read()
    if model not in stored.get("plans", {}):
        defaults = [run["cpu_seconds"] for run in stored["results"].values() if run["model"] == "default"]
        if not defaults:
            raise ValueError(f"{model} gets the default's time, so measure that first: --run default")
        trial = train(data, ["--model", model, "--epochs", str(TRIAL_EPOCHS)])
        store.add(model, {"epochs": fitting_epochs(trial, mean(defaults))}, section="plans")
    return ["--model", model, "--epochs", str(store.read()["plans"][model]["epochs"])]


def forest(arrays: Arrays, seed: int) -> Row:
    """It reads how many of a cloud's points lie in each cell of a grid, and learns from the whole train split."""
    began = time.perf_counter()
    reach = float(np.abs(arrays["train_points"].astype(float)).max())
    counts = {
        split: [
            np.histogramdd(cloud, CELLS, range=[(-reach, reach)] * 3)[0].ravel()
            for cloud in arrays[f"{split}_points"]
        ]
        for split in SPLITS
    }
    trees = RandomForestClassifier(TREES, random_state=seed, n_jobs=torch.get_num_threads())
    predicted = trees.fit(counts["train"], arrays["train_labels"]).predict(counts["test"])
    return {
        "seconds": time.perf_counter() - began,
        "accuracy": accuracy_score(arrays["test_labels"], predicted),
        "balanced_accuracy": balanced_accuracy_score(arrays["test_labels"], predicted),
    }


def time_predict(arrays: Arrays, folder: Path) -> dict[int, float]:
    """The command's seconds, by the points in a binary PLY file. They do not depend on the model's weights."""
    vit.save(vit.create(DEFAULT_MODEL, num_classes=len(arrays["classes"])), folder / "model")
    cloud = arrays["train_points"][0].astype(float)
    chance = np.random.default_rng(0)
    scan = chance.normal(chance.choice(cloud, SCAN_POINTS), scale=cloud.std() / 50)

    seconds = {}
    for points in (cloud, scan):
        file = folder / f"{len(points)}.ply"
        trimesh.PointCloud(points).export(file)
        command = ["-m", "vit", "predict", str(file), "--model", str(folder / "model")]
        seconds[len(points)] = median(timed(command, torch.get_num_threads()).seconds for _ in range(REPEATS))
    return seconds


def main(
    archive: Path,
    run: Annotated[list[str] | None, typer.Option(help=f"Only these of {', '.join(RUNS)}.")] = None,
    seed: Annotated[list[int] | None, typer.Option(help="Only these seeds. By default 0, 1 and 2.")] = None,
    out: Path = RESULTS,
) -> None:
    with plain_errors(), tempfile.TemporaryDirectory() as folder:
        names = run or RUNS
        check_names(names, RUNS)
        arrays = read_archive(archive)
        store = Store("points", out, data=archive.stem)
        data = Path(folder, "data")
        unpack(arrays, data)

        for name in sorted(set(names) - {"predict"}, key=RUNS.index):
            options = matching_options(name, data, store) if name in OTHERS else []
            for each in seed or SEEDS:
                row = (
                    forest(arrays, each) if name == "forest" else train(data, [*options, "--seed", str(each)])
                )
                say(f"{name}, seed {each}: accuracy {row['accuracy']:.3f} in {row['seconds']:.0f} s")
                store.add(f"{name}, seed {each}", {"model": name, "seed": each, **row})
        if "predict" in names:
            for points, seconds in time_predict(arrays, Path(folder)).items():
                say(f"vit predict, {points:,} points: {seconds:.1f} s")
                store.add(str(points), {"points": points, "seconds": seconds}, section="predict")


if __name__ == "__main__":
    typer.run(main)
