"""What a segmentation run starts from, and what it refuses."""

import json
import shutil

import pytest
import torch
from PIL import Image

import vit
from tests.helpers import assert_same_weights, small_vit
from tests.tasks.segment.tiny import draw, write_set
from vit.data.dataset import DataError
from vit.data.held_out import identified
from vit.tasks.segment.data.opening import open_segmentation
from vit.tasks.segment.models.catalogue import NAMED
from vit.tasks.segment.models.decoders import DECODERS
from vit.tasks.segment.task import TASK
from vit.training.request import Request

SMALL = {"dim": 12, "depth": 1, "width": 4}

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("data"), {"train": 6, "val": 2})


def train(data, out, **settings):
    vit.train(data, out, **{"epochs": 1, "device": "cpu"} | settings)
    return vit.load(out)


def backbone():
    torch.manual_seed(0)
    return small_vit(num_classes=0, depth=1)


def test_photos_start_from_the_frozen_default_model(tmp_path, monkeypatch):
    vit.save(backbone(), tmp_path / "default")
    monkeypatch.setattr("vit.training.default_model.DEFAULT_BACKBONE", str(tmp_path / "default"))
    monkeypatch.setattr("vit.training.default_model.load", vit.load)
    data = write_set(tmp_path / "data", {"train": 5, "val": 1}, lambda seed: draw(seed, (50, 60)))
    model = train(data, tmp_path / "run", width=4, grid=8)
    assert json.loads((tmp_path / "run/run.json").read_text())["freeze"]
    assert (model.task, model.config.decoder, model.preprocessing.size) == ("segment", "skips", (64, 64))
    assert torch.equal(model.backbone.pos_embed, backbone().pos_embed)

    # The look that comes from the stored maps is the one that the model would give.
    images = torch.stack([model.preprocessing(Image.open(file)) for file in data.glob("train/images/*")])
    torch.testing.assert_close(model.look[0], model.features(images).mean(dim=0), atol=0.01, rtol=0.01)


def test_a_zoomed_vit_takes_a_tile_of_any_shape(data, tmp_path):
    settings = {"model": backbone(), "freeze": True, "width": 4, "grid": 4, "crop": 0}
    model = train(data, tmp_path, image_size=(48, 34), **settings)
    assert model.maps(torch.zeros(1, 3, 48, 34))[0].shape[2:] == (4, 3)


def test_tiles_in_a_temporary_file_train_the_same_model(data, tmp_path, monkeypatch):
    settings = {"model": backbone(), "freeze": True, "width": 4, "grid": 4, "crop": 16}
    train(data, tmp_path / "memory", **settings)
    monkeypatch.setattr("vit.data.examples.RESIDENT_BYTES", 0)
    monkeypatch.setenv("VIT_CACHE", str(tmp_path / "cache"))
    train(data, tmp_path / "file", **settings)
    assert not any((tmp_path / "cache").iterdir())
    assert_same_weights(tmp_path / "memory", tmp_path / "file")


def test_a_trained_model_keeps_its_decoder_and_takes_new_classes(data, tmp_path):
    train(data, tmp_path / "first", **SMALL)
    train(data, tmp_path / "first", resume=True, epochs=2)
    first = vit.load(tmp_path / "first")

    def binary(seed):
        pixels, mask = draw(seed + 100)
        return pixels, 255 * (mask == 1).astype(mask.dtype)

    other = write_set(tmp_path / "other", {"train": 4, "val": 1}, binary)
    second = train(other, tmp_path / "second", model=tmp_path / "first", learning_rate=0.0)
    assert second.labels == ["background", "foreground"] and second.config.legend.values == (0, 255)
    assert torch.equal(second.head.stages[0].narrow.weight, first.head.stages[0].narrow.weight)
    assert second.learned_from > first.learned_from

    third = train(other, tmp_path / "third", model=tmp_path / "first", decoder="linear", freeze=True)
    assert third.config.decoder == "linear"
    assert torch.equal(third.backbone.pos_embed, first.backbone.pos_embed)


def test_a_fresh_head_is_a_whole_decoder_and_keeps_the_look(data, tmp_path):
    first = train(data, tmp_path, **SMALL)
    fresh = vit.load(tmp_path, num_classes=5)
    assert fresh.config.legend is None and torch.equal(fresh.look, first.look)
    assert not torch.equal(fresh.head.stages[0].narrow.weight, first.head.stages[0].narrow.weight)
    images = torch.randn(1, 3, 32, 32)
    assert torch.equal(fresh.features(images), first.features(images))  # So the look still holds.
    (result,) = vit.predict(fresh, Image.fromarray(draw(0, (64, 64))[0]))
    assert len(result.areas) == 5


@pytest.mark.slow
def test_small_things_in_large_images_are_learned_in_tiles(tmp_path):
    def dots(seed):
        centres = torch.rand(1, 96, 128, generator=torch.Generator().manual_seed(seed)) < 0.02
        mask = torch.max_pool2d(centres.float(), 3, stride=1, padding=1)[0].byte().numpy()
        return 50 + 150 * mask, mask

    data = write_set(tmp_path / "data", {"train": 3, "val": 1, "test": 1}, dots)
    settings = SMALL | {
        "width": 16,
        "image_size": 32,
        "learning_rate": 0.03,
        "epochs": 8,
        "recipe": "segment-cpu",
    }
    report = vit.train(data, tmp_path / "run", warp=0, shift=0, device="cpu", **settings)
    assert report["test"]["dice"] > 0.9
    assert report["test"]["classes"]["foreground"]["pixels"] == dots(4)[1].sum()


@pytest.mark.slow
@pytest.mark.parametrize("decoder", sorted(DECODERS.keys() - {"swin-unet"}))
def test_every_decoder_trains_on_a_frozen_backbone(decoder, data, tmp_path):
    model = train(data, tmp_path, model=backbone(), freeze=True, decoder=decoder, width=8, grid=3, crop=0)
    assert model.config.decoder == decoder


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in NAMED if name.endswith("_mini")])
def test_every_small_preset_trains_at_another_size(name, data, tmp_path):
    assert train(data, tmp_path, model=name, image_size=64).preprocessing.size == (64, 64)


def test_the_mask_transformer_learns_at_a_lower_rate(data):
    split = open_segmentation(data, print)["train"]
    requests = [Request.of(model=backbone(), freeze=True, decoder=name) for name in ("mask", "skips")]
    lower, usual = (TASK.choose_recipe(each, split, False)[1].learning_rate for each in requests)
    assert lower == pytest.approx(usual / 10)


def test_validation_takes_whole_scenes(tmp_path):
    for scene in range(6):
        write_set(tmp_path, {f"case {scene}": 3}, lambda seed, scene=scene: draw(3 * scene + seed))
    splits = TASK.set_aside_validation(identified(open_segmentation(tmp_path, print), frozenset()))
    assert len(splits["validation"])
    assert set(splits["train"].groups).isdisjoint(splits["validation"].groups)


def test_folders_with_a_class_each_are_no_scenes(tmp_path):
    for kind in range(1, 6):

        def of_one_class(seed, kind=kind):
            pixels, mask = draw(3 * kind + seed)
            return pixels, kind * (mask == 1).astype(mask.dtype)

        write_set(tmp_path, {f"kind {kind}": 3}, of_one_class)
    splits = TASK.set_aside_validation(identified(open_segmentation(tmp_path, print), frozenset()))
    assert len(splits["validation"])
    assert set().union(*(truth.present() for truth in splits["train"].annotated())) == set(range(6))


def test_a_changed_mask_stops_a_resume(data, tmp_path):
    copy = shutil.copytree(data, tmp_path / "data")
    train(copy, tmp_path / "run", **SMALL)
    shutil.copy(copy / "train/masks/0.png", copy / "train/masks/1.png")
    with pytest.raises(ValueError, match="cannot resume"):
        train(copy, tmp_path / "run", resume=True, epochs=2)


@pytest.mark.parametrize("split", ["train", "test"])
def test_a_cut_off_image_is_named_before_training(split, tmp_path):
    data = write_set(tmp_path / "data", {"train": 4, "val": 1, "test": 2})
    file = min((data / split / "images").iterdir())
    file.write_bytes(file.read_bytes()[:-500])
    with pytest.raises(DataError, match=f"images/{file.name}"):
        train(data, tmp_path / "run", **SMALL)
    assert not (tmp_path / "run").exists()


def test_validation_masks_with_nothing_to_score_are_refused(tmp_path):
    data = write_set(tmp_path / "data", {"train": 2, "val": 1})
    Image.new("L", (32, 32), 255).save(data / "val/masks/2.png")
    with pytest.raises(ValueError, match="every pixel of the validation masks is ignored"):
        train(data, tmp_path / "run", **SMALL)


def test_a_trained_medt_keeps_its_size(data, tmp_path):
    model = vit.create("medt_mini", image_size=32)
    with pytest.raises(ValueError, match="its own image_size"):
        train(data, tmp_path, model=model, image_size=64)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"decoder": "unet"}, "unknown decoder 'unet'"),
        ({"model": "medt_mini", "decoder": "linear"}, "decoder of its own"),
        ({"model": "skips_mini", "freeze": True}, "needs --model with a checkpoint"),
        ({"grid": 8}, "set zoom"),
        ({"crop": 16}, "add --freeze"),
        ({"num_classes": 5}, "follows from the data"),
        ({"scale": "big"}, "scale must be a number"),
        ({"scale": 1e6}, "million pixels"),
        ({"group_column": "patient"}, "--group-column goes with a table"),
        ({"model": backbone(), "freeze": True, "flip": True}, "add --no-freeze"),
        ({"model": backbone(), "freeze": True, "depth": 3}, "a model with weights"),
    ],
)
def test_refusals(settings, message, data, tmp_path):
    with pytest.raises(ValueError, match=message):
        train(data, tmp_path / "run", task="segment", **settings)
