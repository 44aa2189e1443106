"""What is at --out before, during and after an export. The format here is a quick one of the test's own."""

import json
import os
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import vit
from tests.helpers import scramble, small_vit
from vit.exporting import folders
from vit.exporting.checking import MismatchError, check_preprocessing, largest_difference
from vit.exporting.export import FORMATS


def snapshot(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def format(monkeypatch):
    """It stands in for timm's."""
    format = SimpleNamespace(
        LIBRARY="timm",
        write=lambda model, path: folders.write_folder(
            path, model.state_dict(), {"config.json": model.labels}
        ),
        read=lambda path, model: lambda batch: [model(*batch.values())],
        notes=lambda model: [],
        usage=lambda model, path: [],
    )
    monkeypatch.setitem(FORMATS, "timm", format)
    return format


@pytest.fixture
def out(format, tmp_path):
    """An earlier export, to which its owner has added."""
    out = vit.export(small_vit(depth=1, num_classes=2), tmp_path / "out", "timm").path
    (out / "README.md").write_text("mine")
    (out / ".git").mkdir()
    return out


def test_an_export_replaces_its_own_files_and_no_others(out, model_folder, run_vit):
    (out / folders.PROCESSOR).write_text("of an export for transformers")
    run = run_vit("export", model_folder, "--format", "timm", "--out", out, "--json")
    assert run.json() == {"path": str(out), "format": "timm", "difference": 0, "notes": [], "usage": []}
    assert json.loads((out / "config.json").read_text()) == ["cat", "dog", "fox"]
    assert snapshot(out).keys() == {"config.json", "model.safetensors", "README.md", ".git"}
    assert sorted(out.parent.iterdir()) == [model_folder, out]


@pytest.mark.parametrize(
    "reader, message",
    [
        (lambda model, images: model(images) * 1.01, "outputs differ"),
        (lambda model, images: model(images[:1]).expand(len(images), -1), "outputs differ"),
        (lambda model, images: model(images) * torch.nan, "outputs differ"),
        (lambda model, images: model(images)[:, :2], "other shapes"),
        (lambda model, images: model(images.view(3, 3, 16, 16)), "it fails"),
    ],
)
def test_a_wrong_export_leaves_what_was_there(reader, message, out, format):
    before = snapshot(out.parent)
    format.read = lambda path, model: lambda batch: [reader(model, batch["images"])]
    for place in (out, out.with_name("new")):
        with pytest.raises(ValueError, match=message):
            vit.export(scramble(small_vit(depth=1)), place, "timm")
    assert snapshot(out.parent) == before


@pytest.mark.parametrize("step", range(4))
def test_ctrl_c_while_the_files_are_swapped_brings_the_earlier_export_back(step, out, monkeypatch):
    before, steps = snapshot(out.parent), iter(range(100))

    def rename(source, target):
        os.rename(source, target)  # noqa: PTH104
        if next(steps) == step:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", rename)
    with pytest.raises(KeyboardInterrupt):
        vit.export(small_vit(depth=1), out, "timm")
    assert snapshot(out.parent) == before


def test_nothing_changes_until_the_check_is_over(out, format):
    """So a kill, after which nothing is tidied, loses nothing."""
    before, seen, read = snapshot(out), [], format.read
    format.read = lambda path, model: seen.append(snapshot(out)) or read(path, model)
    vit.export(small_vit(depth=1), out, "timm")
    assert seen == [before] and snapshot(out) != before


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("--format timm --out model", "the model itself"),
        ("--format timm --out theirs", "holds files that vit export did not write"),
        ("--format timm --out theirs.onnx", "is a file"),
        ("--out theirs.onnx", "vit export did not write it"),
        ("--out theirs/model.safetensors", "must end in .onnx"),
        ("--out theirs.onnx/model.onnx", "theirs.onnx"),
        ("--format tflite --out new", "choose from onnx, timm, transformers"),
    ],
)
def test_a_bad_place_gets_one_line(arguments, message, model_folder, run_vit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("theirs").mkdir()
    folders.write_tensors(Path("theirs/model.safetensors"), {"x": torch.ones(1)}, {"format": "pt"})
    Path("theirs.onnx").write_bytes(b"\x08\n\x12\x07pytorch")
    before = snapshot(tmp_path)
    run = run_vit("export", "model", *arguments.split())
    assert run.status == 1 and len(run.err.splitlines()) == 1 and message in run.err
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("format, name", [("onnx", "model.onnx"), ("timm", ".")])
def test_a_read_only_place_is_refused_before_the_model_is_loaded(format, name, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # Root may write anywhere.
    with pytest.raises(ValueError, match="read-only"):
        vit.export(tmp_path / "no-such-model", tmp_path / name, format)


def test_a_large_mean_does_not_hide_a_difference():
    model = scramble(small_vit(depth=1)).requires_grad_(False)
    model.head.bias += 2000
    with pytest.raises(MismatchError):
        largest_difference(model, lambda batch: [model(batch["images"]) + 0.1])


def test_only_a_tie_excuses_a_difference():
    def first_differs(batch):
        return [model(batch["images"]) + (len(batch["images"]) == 1)]

    model, pixels = scramble(small_vit(depth=1)).requires_grad_(False), []
    model.register_forward_pre_hook(lambda _, inputs: pixels.append(inputs[0][0, 0, 0, 0]))
    with pytest.raises(MismatchError):
        largest_difference(model, first_differs)

    # Now the first input lies just where the output jumps.
    model.register_forward_hook(lambda _, inputs, output: output + (inputs[0][:, :1, 0, 0] > pixels[0]))
    assert largest_difference(model, first_differs) == 0


@pytest.mark.parametrize(
    "change",
    [{"interpolation": "bicubic"}, {"keep_proportions": True}, {"resize": (17, 17)}, {"std": (0.4,) * 3}],
)
def test_another_preprocessing_is_noticed(change):
    ours = small_vit().preprocessing
    check_preprocessing(ours, ours)
    with pytest.raises(MismatchError):
        check_preprocessing(ours, replace(ours, **change))
