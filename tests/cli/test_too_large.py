"""Sizes that cannot fit in memory get one line, before the memory is taken."""

import re
from dataclasses import dataclass

import pytest
import torch

import vit


@pytest.fixture
def memory(monkeypatch):
    def limit(size):
        for module in ("vit.devices", "vit.training.memory"):
            monkeypatch.setattr(f"{module}.computer_memory", lambda: size)

    return limit


@pytest.mark.parametrize(
    "options, cause",
    [
        ("--set mlp_ratio=1e9", "parameters needs at least"),
        ("--set mlp_ratio=1e30", "too large for any memory"),
        ("--set dim=30000000000", "too large for any memory"),
        ("--set depth=1000000000", "the limit is 1,000 blocks"),
        ("--model cnn --set image_size=1000000", "one image of 1000000×1000000"),
        pytest.param(
            "--model {model} --freeze --set image_size=16000", "one image of", marks=pytest.mark.slow
        ),
    ],
)
def test_a_model_that_cannot_fit(options, cause, memory, class_folders, model_folder, run_vit, tmp_path):
    memory(2**32)
    arguments = [word.format(model=model_folder) for word in options.split()]
    run = run_vit("train", class_folders(count=3), "--out", tmp_path / "run", *arguments)
    assert run.status == 1 and cause in run.err and len(run.err.splitlines()) == 1
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_the_pieces_that_are_suggested_fit(memory, class_folders, model_folder, run_vit, tmp_path, no_plots):
    memory(2**20)
    command = [
        "train",
        class_folders(count=4),
        "--out",
        tmp_path / "run",
        "--model",
        model_folder,
        "--epochs",
        1,
    ]
    command += ["--set", "image_size=96", "--set", "accumulate=1", "--device", "cpu"]
    refused = run_vit(*command)
    assert refused.status == 1
    assert run_vit(*command, *re.search(r"--set accumulate=\d+", refused.err)[0].split()).status == 0


@dataclass(frozen=True)
class OwnConfig(vit.ViTConfig):
    image_size: int = 16
    patch_size: int = 4
    dim: int = 16
    depth: int = 2
    heads: int = 2


class OwnViT(vit.ViT):
    def encode(self, images):
        return super().encode(images - images.mean().item())  # It cannot run on the meta device.


@pytest.mark.parametrize(
    "setting, cause",
    [
        ("mlp_ratio=1e5", "parameters or more needs at least"),
        ("image_size=400", "one image of 400×400"),
        ("image_size=128", "--set accumulate="),
    ],
)
def test_a_users_variant_that_cannot_fit(
    setting, cause, memory, own_variants, class_folders, run_vit, tmp_path
):
    vit.register("own", OwnConfig, OwnViT)
    memory(2**23)
    options = ["--model", "own", "--set", setting, "--set", "accumulate=1", "--device", "cpu"]
    run = run_vit("train", class_folders(count=6), "--out", tmp_path / "run", *options)
    assert run.status == 1 and cause in run.err.splitlines()[-1]
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_frozen_timm_backbone_that_cannot_fit(memory, stand_in, run_vit, tmp_path):
    pytest.importorskip("timm")
    memory(2**26)
    options = [
        "--images",
        stand_in.parent / "images",
        "--label-column",
        "diagnosis",
        "--group-column",
        "patient_id",
    ]
    options += ["--model", "resnet10t", "--freeze", "--set", "image_size=1024"]
    run = run_vit("crossval", stand_in, "--out", tmp_path / "out", *options)
    assert run.status == 1 and "one image of 1024×1024" in run.err


def test_memory_that_the_system_refuses(run_vit, monkeypatch):
    monkeypatch.setattr("vit.explain.costs.walk", lambda *arguments: torch.empty(2**60, dtype=torch.uint8))
    assert run_vit("shapes").err == "error: the computer is out of memory: choose smaller sizes\n"
