"""A user's own variant, and a module in place of a model's name."""

import copy
import json
from dataclasses import dataclass, field
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import vit
from tests.docs.examples import ROOT, examples
from tests.forking import run_forked, vit_command
from tests.helpers import StopAfter, assert_same_weights, scramble, small_vit
from vit.checkpoints import CheckpointError
from vit.classifier import Classifier, Config
from vit.model.block import Block
from vit.recording import record
from vit.variants import NAMED

pytestmark = pytest.mark.usefixtures("own_variants", "no_plots")


@dataclass(frozen=True)
class MixerConfig(Config):
    image_size: int = 8
    channels: int = 3
    num_classes: int = 7
    width: int = 16


class Mixer(Classifier):
    """Nothing of a ViT, and a head of two layers."""

    def __init__(self, config):
        super().__init__(config)
        self.header = nn.Linear(config.channels, config.width)
        self.head = nn.Sequential(nn.Linear(config.width, 8), nn.GELU(), nn.Linear(8, config.num_classes))

    def features(self, images):
        return self.header(images.mean(dim=(2, 3)))


@pytest.fixture
def mixer(own_variants):
    vit.register("mixer", MixerConfig, Mixer)
    return vit.create("mixer")


def test_a_registered_variant_is_trained_by_name_and_comes_back(mixer, class_folders, run_vit, tmp_path):
    data, out = class_folders(), tmp_path / "run"
    settings = ["--set", "width=5", "--set", "learning_rate=0.05"]
    run = run_vit("train", data, "--out", out, "--model", "mixer", "--epochs", 15, "--json", *settings)
    assert run.json()["validation"]["accuracy"] == 1
    model = vit.load(out)
    assert (type(model), model.config) == (Mixer, MixerConfig(width=5, num_classes=3))
    assert run_vit("shapes", "--model", out, "--json").json()[-1]["shape"] == [3]


def test_a_module_is_trained_resumed_and_evaluated_and_left_as_it_was(mixer, class_folders, tmp_path):
    data, before = class_folders(), copy.deepcopy(mixer.state_dict())
    options = {"epochs": 15, "learning_rate": 0.05, "device": "cpu"}
    report = vit.train(data, tmp_path / "whole", model=mixer, **options)
    assert (report["recipe"], report["validation"]["accuracy"]) == ("colour-cpu", 1)
    assert vit.evaluate(data, tmp_path / "whole", device="cpu") == {
        "split": "validation",
        **report["validation"],
    }
    assert_close(mixer.state_dict(), before, rtol=0, atol=0)

    out = tmp_path / "parts"
    with pytest.raises(KeyboardInterrupt):
        vit.train(data, out, model=mixer, watcher=StopAfter(epochs=0), **options)
    with pytest.raises(ValueError, match="give it again"):
        vit.train(data, out, resume=True, **options)
    with pytest.raises(ValueError, match=r"with config\.width 4: this run started with 16$"):
        vit.train(data, out, model=vit.create("mixer", width=4), resume=True, **options)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            vit.train(data, out, model=mixer, resume=True, watcher=StopAfter(epochs=2), **options)
    vit.train(data, out, resume=True, **options)
    assert_same_weights(tmp_path / "whole", out)


def test_a_loaded_module_is_fine_tuned_as_its_checkpoint_is(model_folder, class_folders, tmp_path):
    data = class_folders(["red", "blue"])
    vit.train(data, tmp_path / "name", model=model_folder, epochs=1, device="cpu")
    module = vit.accelerate(vit.load(model_folder, num_classes=2))
    assert vit.train(data, tmp_path / "module", model=module, epochs=1, device="cpu")["recipe"] == "finetune"
    assert_same_weights(tmp_path / "name", tmp_path / "module")


def test_what_the_user_froze_stays_fixed(class_folders, tmp_path):
    data, out, model = class_folders(), tmp_path / "run", small_vit()
    model.blocks[0].requires_grad_(False)
    vit.train(data, out, model=model, epochs=1)
    vit.train(data, out, resume=True, epochs=2)
    vit.train(data, out, model=model, resume=True, epochs=3)
    model.cls_token.requires_grad_(False)
    with pytest.raises(ValueError, match="cls_token is frozen in only one"):
        vit.train(data, out, model=model, resume=True, epochs=4)
    same = [
        torch.equal(a.attn.qkv.weight, b.attn.qkv.weight) for a, b in zip(model.blocks, vit.load(out).blocks)
    ]
    assert same == [True, False]


def test_a_module_can_be_a_frozen_backbone_beside_a_table(stand_in, tmp_path):
    model = small_vit()
    table = {"images": stand_in.parent / "images", "label_column": "diagnosis", "feature_columns": "age"}
    assert (
        vit.train(stand_in, tmp_path, model=model, freeze=True, epochs=1, **table)["recipe"]
        == "fusion-freeze"
    )
    assert torch.equal(vit.load(tmp_path).backbone.pos_embed, model.pos_embed)


class MeanPooling(vit.ViT):
    def features(self, images):
        return self.encode(images).mean(dim=1)


def with_relu():
    model = small_vit()
    model.blocks[0].mlp.act = nn.ReLU()
    return model


@dataclass(frozen=True)
class ConfigWithAClass(MixerConfig):
    layer: object = field(default=nn.ReLU)


class MixerWithATable(Mixer):
    def __init__(self, config):
        super().__init__(config)
        self.register_buffer("table", torch.rand(3), persistent=False)


def registered(config_type, model_type):
    vit.register("mine", config_type, model_type)
    return "mine"


@pytest.mark.parametrize(
    "make, cause",
    [
        (lambda: MeanPooling(small_vit().config), "would load as ViT.*vit.register"),
        (lambda: type("ViT", (MeanPooling,), {})(small_vit().config), "the one in vit.model.vit"),
        (with_relu, "act is ReLU"),
        (lambda: Mixer(MixerConfig()), "MixerConfig is not the config.*vit.register"),
        (lambda: nn.Sequential(nn.Flatten(), nn.Linear(192, 3)), "Sequential could not be saved"),
        (lambda: registered(ConfigWithAClass, Mixer), "cannot be stored as JSON"),
        (lambda: registered(MixerConfig, MixerWithATable), "table is a tensor.*persistent buffer"),
    ],
)
def test_what_would_come_back_different_is_refused_before_anything_is_written(
    make, cause, class_folders, tmp_path
):
    with pytest.raises(ValueError, match=cause):
        vit.train(class_folders(count=2), tmp_path / "run", model=make())
    assert not (tmp_path / "run").exists()


class Undecorated(vit.ViTConfig):
    dim: int = 48


@dataclass(frozen=True)
class NoAnnotation(vit.ViTConfig):
    depth = 1


@dataclass(frozen=True)
class NoDefault:
    width: int


@dataclass(frozen=True)
class NoImages:
    width: int = 1


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (("vit", MixerConfig, Mixer), "one of our models"),
        (("fused", MixerConfig, Mixer), "one of our models"),
        (("vit_base_patch16_224", MixerConfig, Mixer), "one of our models"),
        (("me/mine", MixerConfig, Mixer), "letters"),
        (("mine", vit.ViTConfig, MeanPooling), "already the config of vit"),
        (("mine", MixerConfig(), Mixer), "must be a dataclass"),
        (("mine", MixerConfig, nn.Linear), "must be a subclass"),
        (("mine", Undecorated, MeanPooling), "@dataclass"),
        (("mine", NoAnnotation, MeanPooling), "write `depth: int = 1`"),
        (("mine", NoDefault, Mixer), "needs a default"),
        (("mine", NoImages, Mixer), "image_size"),
    ],
)
def test_what_cannot_be_registered_is_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        vit.register(*arguments)
    assert "mine" not in NAMED


def test_a_name_of_ones_own_can_be_registered_again(mixer):
    vit.register("mixer", MixerConfig, MixerWithATable)
    assert type(vit.create("mixer")) is MixerWithATable


def test_a_stored_model_imports_nothing(model_folder, monkeypatch):
    for folder in (model_folder, model_folder.parent):
        (folder / "my_variant.py").write_text("raise AssertionError('it was imported')")
        monkeypatch.syspath_prepend(folder)
    path = model_folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"family": "my_variant"}))
    with pytest.raises(CheckpointError, match=r"'my_variant'.*vit\.register.*--import"):
        vit.load(model_folder)


@pytest.mark.parametrize(
    "name, cause",
    [("absent.py", "no such file"), ("absent", "No module"), ("json.py", "rename"), ("", "name")],
)
def test_what_cannot_be_imported_gets_one_line(name, cause, run_vit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("json.py").touch()
    run = run_vit("--import", name, "shapes")
    assert run.status == 1 and len(run.err.splitlines()) == 1 and cause in run.err


@pytest.mark.slow
def test_each_command_needs_the_import(class_folders, tmp_path):
    def run(*words):
        (done,) = run_forked(vit_command(words))
        return done

    source = tmp_path / "my_variant.py"
    source.write_text(examples(ROOT / "docs/your-own-variant.md")[0].text)
    data, out = class_folders(), tmp_path / "run"
    assert (
        run("--import", source, "train", data, "--out", out, "--model", "gated", "--epochs", 1).returncode
        == 0
    )
    assert "red" in run("--import", source, "predict", data / "red/0.png", "--model", out).stdout
    (line,) = run("predict", data / "red/0.png", "--model", out).stderr.splitlines()
    assert "--import" in line


@pytest.mark.parametrize("name", [*(name for name in NAMED if name.endswith("_mini_32")), "cnn", "mixer"])
def test_a_fresh_head_leaves_the_features_and_learns(name, mixer, tmp_path):
    saved = scramble(vit.create(name, num_classes=5))
    saved.labels = list("abcde")
    vit.save(saved, tmp_path)
    model, images = vit.load(tmp_path, num_classes=5), torch.randn(2, 3, *saved.preprocessing.size)
    assert model.labels == list("01234") and not model.training
    assert_close(model.features(images), saved.features(images), rtol=0, atol=0)
    assert torch.equal(model(images), torch.zeros(2, 5))
    model(images)[0, 0].backward()
    assert any(x.grad.any() for x in model.head.parameters() if x.ndim == 2)


def test_a_fresh_head_has_any_size_or_none(model_folder):
    images = torch.randn(1, 3, 16, 16)
    assert [vit.load(model_folder, num_classes=count)(images).shape[1] for count in (2, 0)] == [2, 16]
    with pytest.raises(ValueError, match="num_classes"):
        vit.load(model_folder, num_classes=-1)


@dataclass(frozen=True)
class ConfigWithSequences(MixerConfig):
    taps: tuple = ((0, 1), 2)
    names: list = field(default_factory=lambda: ["a"])


def test_a_tuple_comes_back_as_a_tuple_and_a_list_as_a_list(tmp_path):
    vit.save(vit.create(registered(ConfigWithSequences, Mixer)), tmp_path)
    config = vit.load(tmp_path).config
    assert (config.taps, config.names) == (((0, 1), 2), ["a"])


def test_a_head_of_ones_own_goes_when_there_are_no_classes(mixer, tmp_path):
    images = torch.randn(3, 3, 8, 8)
    vit.save(mixer, tmp_path)
    vit.save(vit.load(tmp_path, num_classes=0), tmp_path)
    assert torch.equal(vit.load(tmp_path)(images), mixer.features(images))


def test_a_model_from_before_its_cell_was_run_again_is_told_so(mixer, tmp_path):
    vit.register("mixer", type("MixerConfig", (MixerConfig,), {}), Mixer)
    with pytest.raises(ValueError, match=r"defined again.*vit\.create\('mixer'"):
        vit.save(mixer, tmp_path)


def test_a_variant_is_told_which_models_can_merge_tokens(mixer):
    with pytest.raises(ValueError, match="a Mixer cannot merge tokens: our own ViT"):
        vit.merge_tokens(mixer, 1)


def test_an_import_after_the_command_is_told_where_it_goes(run_vit):
    run = run_vit("shapes", "--import", "my_variant.py")
    assert run.status == 2 and "--import comes before the command" in run.err


@dataclass(frozen=True)
class SmallConfig(vit.ViTConfig):
    image_size: int = 16
    patch_size: int = 8
    dim: int = 8
    depth: int = 2
    heads: int = 1
    num_classes: int = 3


class OwnAttention(nn.Module):
    def __init__(self, records):
        super().__init__()
        self.records = records

    def forward(self, x, mask=None):
        weights = (x @ x.mT).softmax(dim=-1)[:, None]
        if self.records:
            record(self, weights=weights)
        return (weights @ x[:, None])[:, 0]


def test_attention_of_ones_own_is_explained_once_it_records_its_weights():
    def look(records):
        config = SmallConfig()
        model = vit.ViT(config, blocks=[Block(config, attn=OwnAttention(records))])
        return vit.explain.Look(model, torch.randn(3, 16, 16))

    with pytest.raises(ValueError, match=r"blocks\.0\.attn\.weights.*record\(self, weights=weights\)"):
        look(records=False).rollout()
    assert look(records=True).relevance(0).shape == (2, 2)
