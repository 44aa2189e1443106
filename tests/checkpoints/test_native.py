import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import vit
from tests.helpers import randomize, small_vit
from vit.checkpoints import CheckpointError, DownloadError
from vit.preprocessing import Preprocessing
from vit.tasks.fuse import encoder


def assert_same_model(found, expected):
    assert type(found) is type(expected)
    assert (found.config, found.labels) == (expected.config, expected.labels)
    assert found.preprocessing == expected.preprocessing
    assert_close(found.state_dict(), expected.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: small_vit(image_size=(8, 16), mlp="depthwise", patch_overlap=1, norm_eps=1e-12),
        lambda: small_vit(activation="gelu_tanh").bfloat16().to(memory_format=torch.channels_last),
        lambda: vit.create("vit_small_patch14_reg4_dinov2", image_size=28, dim=12, depth=1, num_classes=5),
    ],
)
def test_round_trip(make, tmp_path):
    model = randomize(make())
    model.labels = ["é", "猫", "a,b", '"', "\n"]
    model.preprocessing = Preprocessing(
        (20, 20), (8, 16), (0.1, 0.2, 0.3), (1, 2, 3), "bicubic", True, "even"
    )
    vit.save(model, tmp_path / "new" / "folder")
    loaded = vit.load(str(tmp_path / "new" / "folder"))
    assert_same_model(loaded, model)
    assert not loaded.training and all(parameter.requires_grad for parameter in loaded.parameters())


def test_format_version_1_opens():
    folder = Path(__file__).parent / "format_1"
    model = vit.load(folder)
    logits = model(torch.linspace(-1, 1, 3 * 4 * 6).view(1, 3, 4, 6))
    assert model.labels == ["cat", "dog"]
    assert_close(logits, torch.tensor(json.loads((folder / "logits.json").read_text())))


def test_saving_again_replaces_the_model_and_nothing_else(model_folder):
    old = vit.load(model_folder)
    weights = {name: x.clone() for name, x in old.state_dict().items()}
    (model_folder / "notes.txt").write_text("mine")
    vit.save(new := small_vit(), model_folder)
    assert_same_model(vit.load(model_folder), new)
    assert sorted(path.suffix for path in model_folder.iterdir()) == [".json", ".safetensors", ".txt"]
    assert_close(old.state_dict(), weights)


@pytest.mark.parametrize("failing_write", [1, 2])
def test_a_full_disk_leaves_the_old_model(failing_write, model_folder, monkeypatch):
    old, files, writes = vit.load(model_folder), set(model_folder.iterdir()), []

    def fsync(descriptor):
        writes.append(descriptor)
        if len(writes) == failing_write:
            raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        vit.save(small_vit(), model_folder)
    assert_same_model(vit.load(model_folder), old)
    assert set(model_folder.iterdir()) == files


def test_a_kill_at_any_rename_leaves_a_whole_model(model_folder, tmp_path, monkeypatch):
    old, new, replace, moments = vit.load(model_folder), small_vit(), Path.replace, []

    def snapshot_around(draft, target):
        moments.append(shutil.copytree(model_folder, tmp_path / f"moment{len(moments)}"))
        replace(draft, target)
        moments.append(shutil.copytree(model_folder, tmp_path / f"moment{len(moments)}"))

    monkeypatch.setattr(Path, "replace", snapshot_around)
    vit.save(new, model_folder)
    for moment, expected in zip(moments, [old, old, old, new], strict=True):
        assert_same_model(vit.load(moment), expected)


def test_another_programs_config_is_not_overwritten(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "vit"}')
    with pytest.raises(FileExistsError):
        vit.save(small_vit(), tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"model_type": "vit"}']


def test_a_model_that_could_not_be_loaded_is_not_saved(model_folder):
    model = vit.load(model_folder)
    model.head = nn.Linear(16, 7)
    with pytest.raises(ValueError, match=r"head\.weight"):
        vit.save(model, model_folder)
    assert vit.load(model_folder).head.out_features == 3


@pytest.mark.parametrize(
    "changes, cause",
    [
        ({"format_version": 99}, "upgrade"),
        ({"family": "future"}, "future"),
        ({"weights": "../model/x"}, "outside"),
        ({"labels": ["one"]}, "1 labels for 3 classes"),
        ({"config": {"colour": 1}}, "colour"),
    ],
)
def test_a_bad_config_is_named(changes, cause, model_folder):
    path = model_folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    with pytest.raises(CheckpointError, match=cause):
        vit.load(model_folder)


@pytest.mark.parametrize("pattern, cause", [("*.json", "not valid JSON"), ("*.safetensors", "damaged")])
def test_a_cut_off_file_is_named(pattern, cause, model_folder):
    (path,) = model_folder.glob(pattern)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(CheckpointError, match=cause):
        vit.load(model_folder)


def test_paths_are_not_sent_to_the_hub(tmp_path, monkeypatch):
    asked = []

    def ask(url):
        asked.append(url)
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", ask)
    for name in (tmp_path / "absent", "./absent/model", Path("absent/model"), "absent"):
        with pytest.raises(CheckpointError, match="no such folder"):
            vit.load(name)
    with pytest.raises(DownloadError, match="someone/absent"):
        vit.load("someone/absent")
    assert len(asked) == 1 and "someone/absent" in asked[0]


def test_a_stored_fused_model_still_opens():
    model = vit.load(Path(__file__).parent / "format_1_fused")
    rows = encoder.encode(
        model.config.fields, {"age": np.array([50.0]), "site": np.array(["leg"], dtype=object)}
    )
    logits = model(torch.linspace(-1, 1, 192).view(1, 3, 8, 8), rows)
    assert logits[0].tolist() == pytest.approx([0.0227, 0.1986], abs=1e-4)


def test_saving_on_a_drive_without_permissions(model_folder, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError("Operation not permitted")

    monkeypatch.setattr(Path, "chmod", refuse)
    vit.save(vit.load(model_folder), tmp_path / "copy")
    assert vit.load(tmp_path / "copy").labels == ["cat", "dog", "fox"]


class MeanPooling(vit.ViT):
    def features(self, images):
        return self.encode(images).mean(dim=1)


def test_a_model_that_would_come_back_different_is_not_saved(model_folder, tmp_path):
    config = vit.load(model_folder).config
    with pytest.raises(ValueError, match=r"the model is MeanPooling\(\), and would load as ViT"):
        vit.save(MeanPooling(config), tmp_path / "new")
    with pytest.raises(ValueError, match="MyConfig is not the config"):
        vit.save(vit.ViT(type("MyConfig", (vit.ViTConfig,), {})(**vars(config))), tmp_path / "new")

    for name, layer in [("act", nn.ReLU()), ("act", nn.GELU("tanh")), ("extra", nn.Sigmoid())]:
        model = vit.ViT(config)
        model.blocks[0].mlp.add_module(name, layer)
        with pytest.raises(ValueError, match=f"blocks.0.mlp.{name} is {type(layer).__name__}"):
            vit.save(model, tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_a_stock_linear_layer_or_another_dropout_is_no_difference(model_folder, tmp_path):
    model, images = vit.load(model_folder), torch.randn(1, 3, 16, 16)
    model.head, model.blocks[0].mlp.fc1, model.drop.p = nn.Linear(16, 3), nn.Linear(16, 64), 0.3
    vit.save(model, tmp_path / "new")
    torch.testing.assert_close(vit.load(tmp_path / "new")(images), model(images))
