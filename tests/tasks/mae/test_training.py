"""What a run starts from, and what may be scored afterwards."""

import json
from importlib import import_module

import pytest
import torch
from torch.testing import assert_close

import vit
from tests.helpers import small_vit
from tests.tasks.mae.tiny import SIZES, stripes
from vit.data.dataset import image_digest
from vit.data.held_out import as_unlabelled

pytestmark = pytest.mark.usefixtures("no_plots")


def pretrain(data, out, **options):
    return vit.train(data, out, task="mae", **{"epochs": 1, "device": "cpu"} | options)


@pytest.fixture
def photos(class_folders):
    return class_folders(("red", "blue"), count=10)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"patch_overlap": 2}, "cannot use patch_overlap"),
        ({"mlp": "depthwise"}, "cannot use mlp=depthwise"),
        ({"family": "conv_stem"}, "convolutional stem"),
        ({"model": "conv_stem_vit"}, "convolutional stem"),
        ({"positions": "peg"}, "cannot use positions=peg"),
        ({"positions": "rope"}, "cannot use positions=rope"),
        ({"merge": 2}, "cannot use merge"),
        ({"model": "swin_mini_32"}, "family is swin"),
        ({"model": "t2t_vit_mini_32"}, "family is t2t"),
        ({"mask_ratio": 0.99}, "leaves 0 of"),
        ({"freeze": True}, "leave out --freeze"),
        ({"recipe": "mae-continue"}, "give one with --model"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(tmp_path, options, message):
    for index in range(3):
        stripes(tmp_path / "photos" / f"{index}.png", 100 * index)
    with pytest.raises(ValueError, match=message):
        pretrain(tmp_path / "photos", tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_one_image_is_too_few(tmp_path):
    with pytest.raises(ValueError, match="no image can be set aside"):
        pretrain(stripes(tmp_path / "photos" / "a.png", 9).parent, tmp_path / "run")


@pytest.mark.slow
def test_small_images_are_not_enlarged_and_a_named_vit_gets_a_decoder(photos, tmp_path):
    pretrain(photos, tmp_path / "default")
    assert vit.load(tmp_path / "default").config.image_size == 8
    pretrain(photos, tmp_path / "named", model="vit_mini_32")
    config = vit.load(tmp_path / "named").config
    assert (config.image_size, config.depth, config.decoder_dim, config.decoder_depth) == (32, 4, 32, 2)


@pytest.mark.slow
def test_a_checkpoint_is_pretrained_further_at_another_size(photos, checkpoint, tmp_path):
    options = {"model": checkpoint, "learning_rate": 0, "image_size": 12, "mask_ratio": 0.5}
    assert pretrain(photos, tmp_path / "run", **options)["recipe"] == "mae-continue"
    model = vit.load(tmp_path / "run")
    assert (model.preprocessing.size, model.config.mask_ratio) == ((12, 12), 0.5)
    assert_close(model.state_dict(), vit.load(checkpoint).state_dict(), rtol=0, atol=0)
    with pytest.raises(ValueError, match="decoder_depth is not a setting that a model with weights"):
        pretrain(photos, tmp_path / "deeper", model=checkpoint, decoder_depth=2)


@pytest.mark.slow
def test_the_test_split_is_never_learned_from(class_folders, tmp_path):
    data = class_folders(("train/red", "test/red"), count=4)
    assert pretrain(data, tmp_path / "run", all_data=True, **SIZES)["test"]["images"] == 4
    record = vit.load(tmp_path / "run").learned_from
    for split, is_learned in [("train", True), ("test", False)]:
        digests = as_unlabelled(image_digest(str(file)) for file in (data / split).rglob("*.png"))
        assert digests & record == (digests if is_learned else set())


def test_images_seen_without_labels_validate_a_classifier_and_no_autoencoder(photos, tmp_path, watcher):
    pretrain(photos, tmp_path / "mae", all_data=True, **SIZES)
    report = vit.train(photos, tmp_path / "tuned", model=tmp_path / "mae", epochs=1, watcher=watcher)
    assert report["validation"]["images"] == 4
    assert "saw 4 of the 4 validation images in pretraining" in watcher.notes
    assert vit.evaluate(photos, tmp_path / "tuned")["accuracy"] == report["validation"]["accuracy"]

    with pytest.raises(ValueError, match="trained on all of"):
        vit.evaluate(photos, tmp_path / "mae")
    for ancestor in ("mae", "tuned"):
        with pytest.raises(ValueError, match="no image can be set aside"):
            pretrain(photos, tmp_path / "again", model=tmp_path / ancestor)


@pytest.mark.slow
def test_pretraining_does_not_erase_that_labels_were_seen(photos, tmp_path):
    vit.train(photos, tmp_path / "labelled", model=small_vit(), epochs=1, all_data=True)
    pretrain(photos, tmp_path / "mae", model=tmp_path / "labelled", all_data=True)
    with pytest.raises(ValueError, match="has learned from these images"):
        vit.train(photos, tmp_path / "tuned", model=tmp_path / "mae", epochs=1)


@pytest.mark.slow
def test_a_run_that_was_killed_before_its_first_epoch_can_begin_again(photos, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "trained-on.txt").write_text("unlabelled:0123456789abcdef")
    assert pretrain(photos, tmp_path / "run", **SIZES)["validation"]["images"] == 2


def test_fine_tuning_starts_from_the_encoder_and_drops_the_decoder(photos, checkpoint, tmp_path):
    report = vit.train(photos, tmp_path / "run", model=checkpoint, epochs=1, learning_rate=0)
    assert report["recipe"] == "finetune"  # `vit train` did not make this checkpoint.
    assert not json.loads((tmp_path / "run" / "run.json").read_text())["freeze"]
    tuned = vit.load(tmp_path / "run")
    assert (type(tuned), tuned.task, tuned.preprocessing.size) == (vit.ViT, "classify", (8, 8))
    images = torch.randn(2, 3, 8, 8)
    assert_close(tuned.features(images), vit.load(checkpoint).features(images))


@pytest.mark.slow
def test_a_module_that_was_pre_trained_here_is_fine_tuned_as_its_encoder(photos, checkpoint, tmp_path):
    vit.train(photos, tmp_path / "pretrained", task="mae", model=checkpoint, epochs=1)
    whole = vit.load(tmp_path / "pretrained")
    report = vit.train(photos, tmp_path / "run", model=whole.without_pretraining_parts(), epochs=1)
    assert report["recipe"] == "finetune-small"
    assert len(vit.train(photos, tmp_path / "run", model=whole, resume=True, epochs=2)["history"]) == 2


@pytest.mark.slow
@pytest.mark.parametrize("task", ["segment", "detect", "regress", "multilabel", "fuse", "reid"])
def test_the_encoder_is_a_backbone_for_the_other_tasks(task, checkpoint, tmp_path, tmp_path_factory):
    tiny = import_module(f"tests.tasks.{task}.tiny").make(tmp_path_factory.mktemp("data"))
    vit.train(tiny.data, tmp_path / "run", task=task, model=checkpoint, epochs=1, learning_rate=0)
    trained = vit.load(tmp_path / "run")
    encoder = getattr(trained, "backbone", trained)
    assert type(encoder) is vit.ViT
    assert_close(encoder.blocks.state_dict(), vit.load(checkpoint).blocks.state_dict())
