"""Networks that only timm can build, with timm as the oracle."""

import json
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.testing import assert_close

import vit
from tests.checkpoints.test_foreign import edit
from tests.helpers import relative_error, scramble
from vit.checkpoints import CheckpointError
from vit.data.images import sample_photo

timm = pytest.importorskip("timm")


def saved(folder, name="test_resnet", **arguments):
    data = {"mean": (0.1, 0.2, 0.3), "input_size": (3, 64, 64)}
    model = scramble(timm.create_model(name, pretrained_cfg_overlay=data, **{"num_classes": 7} | arguments))
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            layer.running_mean.normal_(std=0.2)
            layer.running_var.uniform_(0.5, 2)
    timm.models._hub.save_for_hf(model, folder, safe_serialization=True)
    return model


def body_of(model):
    return {name: x for name, x in model.state_dict().items() if name.startswith("net.")}


@pytest.mark.parametrize(
    "name, arguments",
    [
        ("test_resnet", {"global_pool": "max"}),
        pytest.param("test_efficientnet", {"in_chans": 1}, marks=pytest.mark.slow),
        pytest.param("test_vit3", {"img_size": 64}, marks=pytest.mark.slow),  # pooling by attention
        pytest.param("dla46x_c", {}, marks=pytest.mark.slow),  # a 1×1 convolution as the classifier
        pytest.param("shvit_s1", {}, marks=pytest.mark.slow),  # a BatchNorm before the classifier
        pytest.param("repvit_m0_9", {}, marks=pytest.mark.slow),  # two classifiers, with BatchNorm
    ],
)
@torch.no_grad()
def test_outputs_before_and_after_saving(name, arguments, tmp_path):
    theirs, ours = saved(tmp_path / "theirs", name, **arguments), vit.load(tmp_path / "theirs")
    vit.save(ours, tmp_path / "ours")
    images = torch.randn(2, arguments.get("in_chans", 3), 64, 64)
    features = theirs.forward_head(theirs.forward_features(images), pre_logits=True)
    for model in (ours, vit.load(tmp_path / "ours"), vit.accelerate(ours)):
        assert relative_error(model(images), theirs(images)) < 1e-4
        assert relative_error(model.features(images), features) < 1e-4
    assert ours.preprocessing.size == (64, 64)


def test_labels_preprocessing_and_the_random_state(tmp_path):
    saved(tmp_path, num_classes=1000)
    state = torch.get_rng_state()
    model = vit.load(tmp_path)
    assert (model.labels[1], model.preprocessing.mean) == ("goldfish", (0.1, 0.2, 0.3))
    assert torch.equal(torch.get_rng_state(), state)


def test_a_clips_projection_is_not_taken_for_classes(tmp_path):
    sizes = {"embed_dim": 16, "depth": 1, "num_heads": 2}
    saved(tmp_path, "vit_base_patch32_clip_224", num_classes=512, img_size=64, **sizes)
    model = vit.load(tmp_path)
    assert model.labels == [] and model(torch.randn(1, 3, 64, 64)).shape == (1, 16)
    assert model.vector_and_map(torch.randn(1, 3, 64, 64))[1].shape == (1, 16, 2, 2)
    with pytest.raises(ValueError, match="built for 64×64"):
        model(torch.randn(1, 3, 96, 96))


@pytest.mark.slow
@pytest.mark.parametrize("freeze", [True, False])
def test_training_and_reopening_without_the_checkpoint(freeze, class_folders, tmp_path):
    saved(tmp_path / "start")
    start, data = vit.load(tmp_path / "start"), class_folders(count=10)
    vit.train(data, tmp_path / "run", model=tmp_path / "start", freeze=freeze, epochs=2, image_size=32)
    (tmp_path / "start/model.safetensors").unlink()
    model = vit.load(tmp_path / "run")
    unchanged = {name for name, x in body_of(start).items() if torch.equal(x, body_of(model)[name])}
    assert ("net.bn1.running_mean" in unchanged) == freeze
    assert (unchanged == body_of(start).keys()) == freeze
    assert model.preprocessing.size == (32, 32) and "red" in model.labels


@pytest.mark.slow
def test_batchnorm_is_fine_tuned_faster_unless_a_recipe_is_chosen(class_folders, tmp_path):
    saved(tmp_path / "start")
    data, rates = class_folders(count=5), []
    for recipe in (None, "finetune"):
        out = tmp_path / str(recipe)
        vit.train(data, out, model=tmp_path / "start", recipe=recipe, epochs=1, image_size=32)
        used = json.loads((out / "run.json").read_text())["recipe"]
        rates.append((used["learning_rate"], used["learning_rate"] * used["head_boost"]))
    (body, head), (usual_body, usual_head) = rates
    assert (body, head) == pytest.approx((20 * usual_body, usual_head))


def test_a_batchnorm_that_is_frozen_by_hand_keeps_its_statistics():
    model = vit.create("test_resnet", num_classes=2)
    model.net.bn1.requires_grad_(False)
    before = {name: x.clone() for name, x in body_of(model).items()}
    model.train()(torch.randn(2, 3, 32, 32))
    assert_close(model.net.bn1.running_var, before["net.bn1.running_var"])
    assert not torch.equal(model.net.layer1[0].bn1.running_var, before["net.layer1.0.bn1.running_var"])


def test_explain_and_prune_say_what_applies(tmp_path):
    model = vit.create("test_resnet")
    with pytest.raises(ValueError, match=r"do not apply.*--method pca"):
        vit.explain.explain(model, sample_photo())
    with pytest.raises(ValueError, match="cannot be pruned"):
        vit.prune(model, tmp_path, 0.1)
    assert len(vit.explain.explain(model, sample_photo(), method="pca").axes) == 2


@pytest.mark.parametrize(
    "change, cause",
    [({"layer9.weight": torch.ones(1)}, "Unexpected.*layer9"), ({"bn1.bias": None}, "Missing.*bn1")],
)
def test_weights_that_do_not_fit_are_refused(change, cause, tmp_path):
    saved(tmp_path)
    weights = load_file(tmp_path / "model.safetensors") | change
    save_file(
        {name: x.clone() for name, x in weights.items() if x is not None}, tmp_path / "model.safetensors"
    )
    with pytest.raises(CheckpointError, match=cause):
        vit.load(tmp_path)


def test_no_checkpoint_can_make_timm_open_a_file(tmp_path):
    saved(tmp_path / "theirs")
    vit.save(vit.load(tmp_path / "theirs"), tmp_path / "ours")
    edit(tmp_path / "theirs/config.json", model_args={"checkpoint_path": "x.pth"})
    config = {"architecture": "test_resnet", "arguments": [["checkpoint_path", "x.pth"]]}
    edit(tmp_path / "ours/config.json", config=config)
    for name in ("theirs", "ours"):
        with pytest.raises(CheckpointError, match="unsupported model_args: checkpoint_path"):
            vit.load(tmp_path / name)


@pytest.mark.parametrize(
    "function, name, cause",
    [
        (vit.create, "resnet19", "timm .* has no architecture 'resnet19'"),
        (vit.create, "local-dir:x", "has no architecture"),
        (vit.create, "vit_bsae_patch16_224", "did you mean vit_base_patch16_224"),
        (vit.create, "resnet18.a1_in1k", "load timm/resnet18.a1_in1k"),
        (vit.create, "timm/resnet18.a1_in1k", "vit.load"),
        (vit.load, "resnet18.a1_in1k", "give timm/resnet18.a1_in1k"),
    ],
)
def test_a_wrong_name_is_told_the_right_one(function, name, cause):
    with pytest.raises(ValueError, match=cause):
        function(name)


def test_without_timm_one_line_says_what_to_install(monkeypatch, tmp_path):
    saved(tmp_path)
    monkeypatch.setitem(sys.modules, "timm", None)
    for function, name in [(vit.load, tmp_path), (vit.create, "test_resnet")]:
        with pytest.raises(ValueError, match=r'^[^\n]*test_resnet[^\n]*pip install "\.\[timm\]"$'):
            function(name)
