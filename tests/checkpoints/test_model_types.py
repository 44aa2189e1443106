"""transformers' DeiT, Swin, MAE, CLIP and SigLIP, with that library as the oracle. Most weights are random."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

import vit
from tests.checkpoints.test_foreign import edit
from tests.helpers import relative_error, scramble
from vit.checkpoints import CheckpointError, DownloadError
from vit.checkpoints.source import Source
from vit.data.images import sample_photo

transformers = pytest.importorskip("transformers")

TINY = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
VISION = TINY | {"image_size": 32, "patch_size": 8}
SWIN = {"embed_dim": 8, "depths": (2, 2), "num_heads": (1, 2), "window_size": 4, "image_size": 32}
SIZES = [(32, 32), (48, 48), (24, 56), (16, 64)]  # The last has as many patches as the first.
RESIZING = {"interpolate_pos_encoding": True}


def saved(folder, architecture, processor=None, **changes):
    """`changes` are for the image tower, if the model has two."""
    model_type = getattr(transformers, architecture)
    if "vision_config" in model_type.config_class.sub_configs:
        text = TINY | {"vocab_size": 8, "bos_token_id": 1, "eos_token_id": 2}
        settings = {
            "vision_config": VISION | changes,
            "text_config": text,
            "projection_dim": 12,
            "num_labels": 3,
        }
    else:
        settings = (SWIN if "Swin" in architecture else VISION) | changes
    model = scramble(model_type(model_type.config_class(**settings)))
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(processor or {}))
    return model


def assert_same(found, expected):
    assert relative_error(found, expected) < 1e-4


@pytest.mark.parametrize(
    "architecture", ["DeiTModel", "DeiTForImageClassification", "DeiTForImageClassificationWithTeacher"]
)
@torch.no_grad()
def test_deit(architecture, tmp_path):
    theirs, ours = saved(tmp_path, architecture, num_labels=3), vit.load(tmp_path)
    for size in SIZES:
        images = torch.randn(2, 3, *size)
        output = theirs(images, **RESIZING)
        if "logits" in output:
            assert_same(ours(images), output.logits)
        else:
            assert_same(ours.encode(images), output.last_hidden_state)


@pytest.mark.parametrize(
    "architecture, changes",
    [
        ("SwinModel", {"qkv_bias": False, "mlp_ratio": 2.0}),
        ("SwinForImageClassification", {"num_labels": 3, "window_size": 3, "image_size": 48}),
    ],
)
@torch.no_grad()
@pytest.mark.slow
def test_swin_also_where_windows_need_padding(architecture, changes, tmp_path):
    saved(tmp_path, architecture, **changes)
    ours = vit.load(tmp_path)
    side = 8 * ours.config.window  # At this size the last stage is one window.
    for size in [(side, side), (64, 64), (50, 77), (side, 90)]:
        # Theirs stops shifting its windows for good once it has seen a small image.
        theirs = getattr(transformers, architecture).from_pretrained(tmp_path)
        images = torch.randn(2, 3, *size)
        output = theirs(images)
        assert_same(ours(images), output.logits if "logits" in output else output.pooler_output)


@pytest.mark.parametrize("architecture", ["ViTMAEModel", "ViTMAEForPreTraining"])
@torch.no_grad()
def test_maes_encoder_sees_every_patch(architecture, tmp_path):
    decoder = {f"decoder_{name}": value for name, value in TINY.items()}
    theirs, ours = saved(tmp_path, architecture, mask_ratio=0.75, **decoder).base_model, vit.load(tmp_path)
    theirs.config.mask_ratio = 0.0
    for height, width in SIZES:
        images = torch.randn(2, 3, height, width)
        in_order = torch.arange(height * width / 64).expand(2, -1)
        assert_same(ours.encode(images), theirs(images, noise=in_order, **RESIZING).last_hidden_state)


@pytest.mark.parametrize(
    "architecture, changes",
    [
        ("CLIPModel", {"projection_dim": 5}),
        ("CLIPVisionModel", {"hidden_act": "gelu", "layer_norm_eps": 0.1}),
        ("CLIPVisionModelWithProjection", {"projection_dim": 20}),
        ("SiglipModel", {}),
        ("SiglipVisionModel", {"image_size": 38}),
    ],
)
@torch.no_grad()
def test_a_towers_features_are_its_image_embedding(architecture, changes, tmp_path):
    theirs, ours = saved(tmp_path, architecture, **changes), vit.load(tmp_path)
    side = changes.get("image_size", 32)
    for size in [(side, side), *SIZES[1:]]:
        images = torch.randn(2, 3, *size)
        output = getattr(theirs, "get_image_features", theirs)(images, **RESIZING)
        assert_same(ours.features(images), output.get("image_embeds", output.get("pooler_output")))
    assert ours.labels == []


@pytest.mark.parametrize("architecture", ["CLIPForImageClassification", "SiglipForImageClassification"])
@torch.no_grad()
def test_a_tower_with_a_classifier(architecture, tmp_path):
    theirs, ours = saved(tmp_path / "theirs", architecture), vit.load(tmp_path / "theirs")
    vit.save(ours, tmp_path / "ours")
    for size in SIZES:
        images = torch.randn(2, 3, *size)
        expected = theirs(images, **RESIZING).logits
        assert_same(vit.load(tmp_path / "ours")(images), expected)
        assert_same(vit.accelerate(ours)(images), expected)


@torch.no_grad()
def test_a_siglip_without_its_pool_gives_the_mean_patch(tmp_path):
    theirs, images = saved(tmp_path, "SiglipVisionModel", vision_use_head=False), torch.randn(2, 3, 32, 32)
    assert_same(vit.load(tmp_path)(images), theirs(images).last_hidden_state.mean(dim=1))


@pytest.mark.parametrize(
    "architecture",
    ["DeiTForImageClassificationWithTeacher", "SwinModel", "CLIPVisionModel", "SiglipForImageClassification"],
)
@pytest.mark.slow
def test_either_naming_of_the_weights(architecture, tmp_path):
    theirs = saved(tmp_path, architecture)
    expected = vit.load(tmp_path).state_dict()
    theirs.save_pretrained(tmp_path, save_original_format=False)
    assert_close(vit.load(tmp_path).state_dict(), expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    "architecture, index",
    [
        ("CLIPModel", "vision_model.embeddings.position_ids"),
        (
            "SwinForImageClassification",
            "swin.encoder.layers.0.blocks.1.attention.self.relative_position_index",
        ),
    ],
)
@pytest.mark.slow
def test_older_checkpoints_also_store_indices(architecture, index, tmp_path):
    saved(tmp_path, architecture)
    expected, file = vit.load(tmp_path).state_dict(), tmp_path / "model.safetensors"
    save_file({name: x.clone() for name, x in load_file(file).items()} | {index: torch.arange(17)}, file)
    assert_close(vit.load(tmp_path).state_dict(), expected, rtol=0, atol=0)


@torch.no_grad()
def test_an_older_clips_second_copy_of_its_settings_counts(tmp_path):
    saved(tmp_path, "CLIPModel")
    edit(tmp_path / "config.json", vision_config_dict=VISION | {"hidden_act": "gelu"})
    theirs, images = transformers.CLIPModel.from_pretrained(tmp_path), torch.randn(1, 3, 32, 32)
    assert_same(vit.load(tmp_path)(images), theirs.get_image_features(images).pooler_output)


@pytest.mark.slow
def test_the_text_tower_is_never_read(tmp_path):
    saved(tmp_path / "whole", "CLIPModel").save_pretrained(tmp_path, max_shard_size="2KB")
    (tmp_path / "preprocessor_config.json").write_text("{}")
    shards = json.loads((tmp_path / "model.safetensors.index.json").read_text())["weight_map"]
    only_text = set(shards.values()) - {shard for name, shard in shards.items() if name.startswith("vis")}
    for shard in only_text:
        (tmp_path / shard).unlink()
    assert only_text
    assert_close(vit.load(tmp_path).state_dict(), vit.load(tmp_path / "whole").state_dict())
    assert all("text" not in name for name in Source(tmp_path / "whole").weights(skip=lambda x: "text" in x))


IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


@pytest.mark.parametrize(
    "architecture, kind, settings",
    [
        ("DeiTModel", "DeiT", IMAGENET | {"size": 256, "crop_size": 224, "do_center_crop": True}),
        ("SwinModel", "ViT", {"feature_extractor_type": "ViTFeatureExtractor", "size": 224, "resample": 3}),
        ("ViTMAEModel", "ViT", IMAGENET | {"size": 224}),
        (
            "CLIPModel",
            "CLIP",
            {"feature_extractor_type": "CLIPFeatureExtractor", "size": 224, "crop_size": 224},
        ),
        (
            "CLIPVisionModel",
            "CLIP",
            {"size": {"shortest_edge": 336}, "crop_size": {"height": 336, "width": 336}},
        ),
        ("SiglipModel", "Siglip", {}),
    ],
)
@pytest.mark.slow
def test_preprocessing_in_the_published_forms(architecture, kind, settings, tmp_path):
    saved(tmp_path, architecture, settings)
    theirs = getattr(transformers, f"{kind}ImageProcessorPil").from_pretrained(tmp_path)
    ours, photo = vit.load(tmp_path).preprocessing, vit.load_image(sample_photo())
    difference = ours(photo) - theirs(photo, return_tensors="pt").pixel_values[0]
    assert difference.abs().max() * 255 * min(ours.std) < 2.01  # in grey levels


@pytest.mark.parametrize(
    "architecture, changes, cause",
    [
        ("SwinModel", {"use_absolute_embeddings": True}, "use_absolute_embeddings"),
        ("SwinModel", {"layer_norm_eps": 1e-3}, "layer_norm_eps"),
        ("SwinModel", {"mlp_ratio": 2.5}, "mlp_ratio"),
        ("SwinModel", {"model_type": "swinv2"}, "swinv2.*supported are.*swin,"),
        ("CLIPVisionModel", {"hidden_act": "relu"}, "relu"),
        ("CLIPVisionModel", {"architectures": ["CLIPTextModel"]}, "CLIPTextModel.*CLIPVisionModel"),
        ("CLIPVisionModelWithProjection", {"architectures": ["CLIPVisionModel"]}, "unexpected.*projection"),
        ("SiglipVisionModel", {"hidden_act": "quick_gelu"}, "quick_gelu"),
    ],
)
def test_what_is_not_understood_is_refused(architecture, changes, cause, tmp_path):
    saved(tmp_path, architecture)
    edit(tmp_path / "config.json", **changes)
    with pytest.raises(CheckpointError, match=cause):
        vit.load(tmp_path)


@pytest.mark.hub
@pytest.mark.slow
@pytest.mark.parametrize("name", ["facebook/vit-mae-base", "google/siglip-base-patch16-224"])
@torch.no_grad()
def test_published_weights(name):
    try:
        ours = vit.load(name)
    except DownloadError:
        pytest.skip("the hub does not answer")
    image = ours.preprocessing(vit.load_image(sample_photo()))[None]
    if "mae" in name:
        expected = transformers.ViTMAEModel.from_pretrained(name, mask_ratio=0.0)(image).last_hidden_state[
            :, 0
        ]
    else:
        expected = transformers.SiglipVisionModel.from_pretrained(name)(image).pooler_output
    assert_same(ours.features(image), expected)
