"""The benchmarks at toy sizes. No test looks at a time."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import vit
from benchmarks import (
    agreement,
    attention,
    cheaper,
    depthwise,
    detection,
    detection_contests,
    detr,
    faithfulness,
    family,
    int8_features,
    mae,
    mae_speed,
    page,
    recipe,
    reid,
    runtimes,
    search,
    segformer,
    segmentation,
    segmentation_models,
    sweep,
    training_speed,
    vit_vs_cnn,
    whole_model,
)
from benchmarks.report import NATIVE, ON_GPU
from benchmarks.runs import Timing, epoch_ends
from benchmarks.tables import TABLES
from tests.bench.small import profile_only_the_cpu, shrink_measurements
from tests.helpers import small_vit
from tests.tasks.detect import tiny as tiny_boxes
from tests.tasks.detect.test_set_checkpoints import SMALL
from tests.tasks.reid.tiny import write_dogs
from tests.tasks.segment.tiny import write_set
from vit.checkpoints.source import DownloadError
from vit.data.dataset import Split
from vit.devices import CPU
from vit.tasks.classify.sources import open_data

SPLITS = [f"{split}/{colour}" for split in ("train", "test") for colour in ("red", "blue")]


@pytest.fixture(autouse=True)
def small_measurements(monkeypatch, request):
    shrink_measurements(monkeypatch.setattr)
    if request.config.getoption("--card"):
        profile_only_the_cpu(monkeypatch.setattr)


def written(folder, question):
    """The results, after checking that they make a table for the docs."""
    (path,) = folder.glob(f"{question}-*.json")
    results = json.loads(path.read_text())
    headings, rows = page.TABLES[question](results)
    assert {len(row) for row in rows} == {len(headings)}
    return results


def test_the_docs_show_the_stored_results():
    text = page.PAGE.read_text(encoding="utf-8")
    assert page.updated(text) == text, "run `python -m benchmarks.page`"


@pytest.mark.triton
def test_attention(tmp_path):
    attention.main(shape=["2,20,2,16"], compiled=False, out=tmp_path)
    contenders = written(tmp_path, "attention")["results"][0]["contenders"]
    assert contenders["triton"]["correct"] and contenders["reference"]["correct"]
    assert ("forward" in contenders["triton"]) == NATIVE  # the interpreter is never timed


@pytest.mark.slow
def test_each_compiled_peer_runs_its_own_backend():
    qkv = torch.randn(1, 8, 3, 2, 16)
    for peer, uses_flash in [("sdpa flash", True), ("sdpa math", False)]:
        function = attention.compiled_peer(peer)
        function(qkv)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            function(qkv)
        assert any("flash" in event.key for event in profile.key_averages()) == uses_flash


@pytest.mark.slow
def test_depthwise_sweep_and_whole_model(tmp_path, monkeypatch):
    depthwise.main(shape=["2,3,16"], out=tmp_path)
    assert ("triton" in written(tmp_path, "depthwise")["results"][0]) == NATIVE
    monkeypatch.setattr(sweep, "ALL_TOKENS", 50)
    sweep.main(every=99, out=tmp_path)
    first = written(tmp_path, "sweep")["results"][0]
    # The peak holds at least the gradient.
    assert first["reference"]["peak_bytes"] > first["batch"] * first["tokens"] * 2304 * 2
    monkeypatch.setattr(whole_model, "large_batch", lambda size: 2)
    whole_model.main(size=[16], depth=1, rounds=1, out=tmp_path)
    rows = written(tmp_path, "whole-model")["results"]
    assert [row["work"] for row in rows[:3]] == ["inference", "inference", "training step"]
    assert rows[0]["parts"].keys() == rows[0]["ms"].keys() - {"floor"}


@pytest.mark.slow
@pytest.mark.triton
def test_these_tests_pass_on_a_card_that_cannot_run_the_kernel(run_python):
    arguments = [
        __file__,
        "--card=T4",
        "--slow",
        "-k",
        "test_attention or test_depthwise",
        "-pno:cacheprovider",
    ]
    assert "2 passed" in run_python(f"import pytest; sys.exit(pytest.main({arguments}))")


@pytest.mark.slow
def test_segformer_beside_transformers(tmp_path):
    segformer.main(size=32, rounds=1, out=tmp_path)
    rows = written(tmp_path, "segformer")["results"]
    assert [row["batch"] for row in rows] == [1, 4]
    assert rows[0]["ms"].keys() == {"ours", "accelerated", "transformers"}


@pytest.mark.slow
def test_detr_beside_transformers(tmp_path):
    transformers = pytest.importorskip("transformers")
    transformers.DetrForObjectDetection(transformers.DetrConfig(**SMALL["Detr"])).save_pretrained(tmp_path)
    transformers.DetrImageProcessor(size={"shortest_edge": 48, "longest_edge": 80}).save_pretrained(tmp_path)
    detr.main(str(tmp_path), rounds=1, out=tmp_path)
    (row,) = written(tmp_path, "detr")["results"]
    assert (row["size"], row["ms"].keys()) == ("48×64", {"ours", "accelerated", "transformers"})


@pytest.mark.slow
def test_family_and_cheaper(class_folders, model_folder, tmp_path, monkeypatch):
    data = class_folders(SPLITS, count=3)
    family.accuracy(str(data), epochs=1, out=tmp_path)
    assert len(written(tmp_path, "family-accuracy")["results"]) == 6 + 10
    family.speed(["pit_mini_32"], batch=2, rounds=1, out=tmp_path)
    assert written(tmp_path, "family-speed")["results"][0]["training"].keys() == {"ours"}

    (data / "labels.csv").write_text(
        "file,class_index\n" + "".join(f"{x}/{n}.png,{n}\n" for x in SPLITS for n in range(3))
    )
    monkeypatch.setattr("vit.tasks.classify.pruning.MOST_IMAGES", 12)
    cheaper.main(data, str(model_folder), rounds=1, out=tmp_path)
    rows = written(tmp_path, "cheaper")["results"]
    assert rows[-1]["parameters"] < rows[1]["parameters"] == rows[0]["parameters"] and rows[-1]["photos"] == 6


@pytest.mark.slow
def test_vit_against_cnn_gives_every_run_its_share_of_the_data(class_folders, tmp_path):
    vit_vs_cnn.main([str(class_folders(SPLITS, count=25))], images=40, out=tmp_path)
    runs = written(tmp_path, "vit-vs-cnn")["results"]["data"]
    assert [run["train_images"] for run in runs if run["model"] == "CNN"] == [2, 4, 40]
    assert runs[-3]["parameters"] - runs[-2]["parameters"] == 17 * 64  # no positions


@pytest.mark.slow
def test_recipe_and_training_speed(class_folders, tmp_path):
    data = str(class_folders(SPLITS, count=5))
    recipe.main(data, "mnist-cpu", seeds=1, out=tmp_path)
    assert written(tmp_path, "recipe-mnist")["accuracy"]["mean"] == 1
    training_speed.main(data, steps=1, rounds=1, out=tmp_path)
    assert len(written(tmp_path, "training-speed")["images_per_second"]) == 3


def test_faithfulness_hides_the_highest_patches(class_folders, model_folder, tmp_path):
    hidden = faithfulness.hide(torch.ones(1, 2, 4), torch.tensor([[1.0, 2]]), share=0.5)
    assert hidden.tolist() == [[[1, 1, 0, 0], [1, 1, 0, 0]]]
    faithfulness.main(class_folders(), str(model_folder), photos=3, out=tmp_path)
    assert written(tmp_path, "faithfulness")["photos"] == 3


@pytest.mark.slow
@pytest.mark.skipif(not CPU.get("avx2") or ON_GPU, reason="int8 needs a CPU with AVX2")
def test_the_laptops_benchmarks(class_folders, tmp_path, monkeypatch):
    sizes = {"hidden_size": 192, "intermediate_size": 192, "num_hidden_layers": 2, "num_attention_heads": 3}
    config = transformers.ViTConfig(image_size=32, patch_size=4, num_labels=3, **sizes)
    model = str(tmp_path / "model")
    transformers.ViTForImageClassification(config).save_pretrained(model)
    transformers.ViTImageProcessor(size=32).save_pretrained(model)
    data = class_folders(["red", "blue"], count=2)
    (data / "labels.csv").write_text("file,class_index\nred/0.png,0\nblue/0.png,1\n")

    monkeypatch.setattr(runtimes, "PAUSE", 0)
    runtimes.main(model, rounds=1, out=tmp_path)
    errors = {name: row["error"] for name, row in written(tmp_path, "runtimes")["results"].items()}
    assert errors["OpenVINO, fp32"] < 1e-4 < errors["ours, int8"] < 0.1
    int8_features.main(data, model, out=tmp_path)
    assert 0.99 < written(tmp_path, "int8-features")["results"][0]["least_cosine"] <= 1
    monkeypatch.setattr(agreement, "OPTIONS", [""])
    agreement.main(data, model, out=tmp_path)
    assert written(tmp_path, "agreement")["results"]["vit predict"]["agreement"] == 1


@pytest.mark.slow
def test_search(tmp_path):
    search.main(rows=50, dim=8, queries=3, rounds=1, out=tmp_path)
    assert [run["queries"] for run in written(tmp_path, "search")["runs"]] == [1, 1, 1, 3, 3, 3]


@pytest.mark.slow
@pytest.mark.hub
def test_segmentation(tmp_path, monkeypatch):
    """The command starts from scratch, since the images are so small. The U-Net is downloaded."""
    data = write_set(tmp_path / "boxes", {"train": 4, "val": 1, "test": 1})
    row = segmentation.run_command(str(data), 0, "--epochs", "1")
    monkeypatch.setattr(segmentation, "run_command", lambda *arguments: row)  # Each takes seconds to start.
    try:
        segmentation.main([str(data)], seconds=0.01, out=tmp_path)
    except DownloadError:
        pytest.skip("the hub does not answer")
    rows = written(tmp_path, "segmentation")["results"]["boxes"]
    assert len(rows) == 5 and all(0 <= row["miou"] <= 1 for row in rows.values())


@pytest.mark.slow
def test_segmentation_models(tmp_path, monkeypatch):
    data = write_set(tmp_path / "boxes", {"train": 4, "val": 1, "test": 1})
    monkeypatch.setattr(segmentation_models, "MODELS", {"small": {"dim": 12, "depth": 1}})
    segmentation_models.main([str(data)], seconds=0.01, out=tmp_path)
    assert written(tmp_path, "segmentation-models")["results"]["boxes"]["small"]["steps"] >= 1
    assert list(tmp_path.glob("*.png"))


@pytest.mark.slow
def test_detection_adds_each_run_to_the_results(tmp_path):
    data = str(tiny_boxes.write_set(tmp_path / "cells", {"train": 4, "val": 1, "test": 1}))
    detection.main(data, run=["yolov8n"], epochs=2, out=tmp_path)
    detection.main(
        data, run=["peer"], epochs=2, peer_site=Path(__file__).parent / "bench/peer_site", out=tmp_path
    )
    ours, peer = written(tmp_path, "detection")["results"].values()
    assert ours["epochs"] == peer["epochs"] == 2 and max(ours["canvas"]) == peer["settings"]["imgsz"]
    assert ours["threads"] == peer["threads"] and ours["classes"].keys() == {"green", "red"}
    assert peer["map"] == pytest.approx(1) and peer["weights"] is None
    assert peer["validation_map50"] == [None, 1] and peer["seconds_to_goal"] == peer["epoch_ends"][1]


def test_an_epoch_without_a_line_is_counted_back_from_the_next():
    assert epoch_ends([5, 2, 3, 4], {1: 20, 4: 30}) == [20, 23, 26, 30]


def test_mae_gives_the_other_arms_the_pretrained_ones_time(tmp_path, monkeypatch):
    def train(data, out, options):
        """The start takes 10 s, pretraining 60 s more, and each epoch on the labels half a second."""
        out.mkdir()
        (out / "config.json").write_text(json.dumps({"config": dict.fromkeys(mae.ENCODER_SIZES, 4)}))
        sizes.add((out.name == "mae", len(open_data(data)["train"])))
        epochs = int(options[-1]) if "--epochs" in options else 120 if "mae" in options else 40
        ends = [10 + number / 2 for number in range(1, epochs + 1)]
        row = {"epochs": epochs, "epoch_ends": ends, "seconds": ends[-1], "cpu_seconds": ends[-1]}
        return row | {"accuracy": 0.5}

    sizes = set()
    data = few_digits(tmp_path / "digits")
    monkeypatch.setattr(mae, "train", train)
    with pytest.raises(SystemExit, match="run that first"):
        mae.few_labels(data, 20, run=["scratch"], out=tmp_path)
    mae.few_labels(data, 20, out=tmp_path)
    _, rows = TABLES["mae-few-labels"](written(tmp_path, "mae-few-labels"))
    assert [row[1:4] for row in rows] == [
        [3, "40 ± 0", "100 ± 0"],
        [3, "180 ± 0", "100 ± 0"],
        [3, "40 ± 0", "30 ± 0"],
        [3, "180 ± 0", "100 ± 0"],
    ]
    assert sizes == {(True, 40), (False, 20)}


def few_digits(folder):
    pixels = np.random.default_rng(0).integers(256, size=(50, 8, 8), dtype=np.uint8)
    images = Split.of_arrays(pixels, [0, 1] * 25)
    return mae.write_few_labels({"train": images[:40], "test": images[40:]}, 40, 0, folder)


@pytest.mark.slow
def test_mae_trains_the_same_model_in_both_arms(tmp_path, monkeypatch, run_vit, no_plots):
    def timed(arguments, threads):
        """In this process, and for one epoch."""
        run = run_vit(*arguments[2:], "--epochs", 1, "--json")
        parameters.append(run.json()["parameters"])
        return Timing(1, 1, {1: 1})

    parameters = []
    monkeypatch.setattr(mae, "timed", timed)
    arms = ["pretrained", "scratch-short"]
    mae.few_labels(few_digits(tmp_path / "digits"), 20, run=arms, seed=[0], workers=1, out=tmp_path)
    assert len(written(tmp_path, "mae-few-labels")["results"]) == 2
    assert parameters[0] > parameters[1] == parameters[2]


@pytest.mark.slow
def test_mae_beside_transformers(tmp_path, monkeypatch):
    monkeypatch.setattr(mae_speed, "SMALL_BATCH", 2)
    mae_speed.save_small(str(tmp_path))
    mae_speed.speed(str(tmp_path), batch=1, rounds=1, out=tmp_path)
    rows = written(tmp_path, "mae-speed")["results"]
    assert [row["ms"].keys() for row in rows] == [{"ours", "accelerated", "transformers"}] * 4


def test_detection_contests_fit_the_budget_once_and_add_seeds(tmp_path, monkeypatch):
    def train(data, options, threads):
        """The start takes 20 s, and each epoch 4 s, on a machine that is half taken."""
        calls.append(options)
        epochs = int(options[options.index("--epochs") + 1])
        ends = [2 * (20 + 4 * number) for number in range(1, epochs + 1)]
        row = {"epochs": epochs, "epoch_ends": ends, "seconds": ends[-1], "cpu_seconds": ends[-1] / 2}
        return row | {"map50": 0.5, "map": 0.25}

    calls = []
    monkeypatch.setattr(detection_contests, "train", train)
    detection_contests.main("cells", 100, run=["vit"], seed=[0], out=tmp_path)
    detection_contests.main("cells", 100, seed=[1, 2], epochs=["yolov5n=7", "yolov8n=5"], out=tmp_path)
    runs = written(tmp_path, "detection-contests")["results"]
    assert len(runs) == 9 and len(calls) == 1 + 9
    assert runs["vit, seed 0"]["cpu_seconds"] == 100 and runs["yolov5n, seed 1"]["epochs"] == 7
    assert ["--epochs", "20", "--seed", "2", "--set", "box_loss=siou"] in calls
    with pytest.raises(SystemExit, match="another budget"):
        detection_contests.main("cells", 50, out=tmp_path)


@pytest.mark.slow
def test_reid_beside_its_baselines(tmp_path, monkeypatch):
    data = str(write_dogs(tmp_path / "dogs"))
    vit.save(small_vit(image_size=14, patch_size=7, num_classes=0), tmp_path / "backbone")
    monkeypatch.setattr(reid, "DEFAULT_BACKBONE", tmp_path / "backbone")
    monkeypatch.setitem(reid.RUNS, "rows", [*reid.RUNS["rows"], "--epochs", "1"])
    reid.main(data, run=["rows", "histogram", "backbone"], seed=[0], out=tmp_path)
    results = written(tmp_path, "reid")["results"]
    assert [(run["run"], run["queries"]) for run in results.values()] == [
        ("rows", 3),
        ("histogram", 3),
        ("backbone", 3),
    ]
    assert results["histogram, seed 0"]["map"] > 0.9
