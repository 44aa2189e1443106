"""Loading other libraries' checkpoints, with those libraries as the oracles. All weights are random."""

import json
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

import vit
from tests.helpers import randomize, relative_error
from vit.checkpoints import CheckpointError, DownloadError
from vit.data.images import sample_photo

timm = pytest.importorskip("timm")
transformers = pytest.importorskip("transformers")
save_for_hf = pytest.importorskip("timm.models._hub").save_for_hf

SMALL = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "image_size": 224,
    "patch_size": 16,
}
SIZES = [(224, 224), (112, 112), (96, 256), (112, 448)]  # the last has as many patches as the first


def from_transformers(folder, architecture="ViTForImageClassification", processor=None, **changes):
    model_type = getattr(transformers, architecture)
    settings = changes if architecture.startswith("Swin") else SMALL | changes
    model = randomize(model_type(model_type.config_class(**settings)))
    model.save_pretrained(folder)
    (processor or transformers.ViTImageProcessor()).save_pretrained(folder)
    return model


def from_timm(folder, name="vit_tiny_patch16_224", data=None, **changes):
    arguments = {"embed_dim": 32, "depth": 2, "num_heads": 2, "dynamic_img_size": True} | changes
    model = randomize(timm.create_model(name, pretrained_cfg_overlay=data, **arguments))
    save_for_hf(model, folder, model_args=arguments, safe_serialization=True)
    return model


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    "architecture, changes",
    [
        ("ViTForImageClassification", {"intermediate_size": 50, "num_labels": 7}),
        ("ViTForImageClassification", {"hidden_act": "gelu_new", "qkv_bias": False, "layer_norm_eps": 0.1}),
        ("ViTModel", {"num_channels": 1}),
        ("Dinov2Model", {}),
        ("Dinov2ForImageClassification", {"num_labels": 3, "mlp_ratio": 2}),
        ("Dinov2WithRegistersModel", {}),
        ("Dinov2WithRegistersForImageClassification", {"num_register_tokens": 2}),
    ],
)
@torch.no_grad()
def test_transformers_outputs(architecture, changes, tmp_path):
    theirs, ours = from_transformers(tmp_path, architecture, **changes), vit.load(tmp_path)
    assert isinstance(ours, vit.ViT) and not ours.training
    options = {"interpolate_pos_encoding": True} if architecture.startswith("ViT") else {}
    for size in SIZES:
        images = torch.randn(2, ours.config.channels, *size)
        output = theirs(images, **options)
        if "logits" in output:
            assert relative_error(ours(images), output.logits) < 1e-4
        else:
            assert relative_error(ours.encode(images), output.last_hidden_state) < 1e-4
            assert relative_error(ours.features(images), output.last_hidden_state[:, 0]) < 1e-4


@pytest.mark.parametrize(
    "name, changes",
    [
        ("vit_tiny_patch16_224", {}),
        ("vit_base_patch16_224_miil", {"num_classes": 4, "mlp_ratio": 2.3}),
        ("deit_tiny_patch16_224", {"img_size": (96, 256), "act_layer": "gelu_tanh", "in_chans": 1}),
        ("vit_small_patch32_384", {"patch_size": 16, "init_values": 0.1, "num_classes": 0}),
        ("vit_small_patch14_dinov2", {"patch_size": 16, "img_size": 224}),
        ("vit_small_patch14_reg4_dinov2", {"patch_size": 16, "img_size": 224}),
    ],
)
@torch.no_grad()
def test_timm_outputs(name, changes, tmp_path):
    theirs, ours = from_timm(tmp_path, name, **changes), vit.load(tmp_path)
    for size in SIZES:
        images = torch.randn(2, ours.config.channels, *size)
        assert relative_error(ours(images), theirs(images)) < 1e-4


def assert_same_preprocessing(ours, theirs):
    """Noise shows a shift of one pixel at once. Resizing libraries may round a level or two apart."""
    for height, width in [(300, 451), (300, 453), (517, 333), (224, 224)]:
        noise = np.random.default_rng(0).integers(64, 192, (height, width, 3), dtype=np.uint8)
        difference = (ours(Image.fromarray(noise)) - theirs(Image.fromarray(noise))).abs()
        assert difference.max() * 255 * min(ours.std) < 2.01


@pytest.mark.parametrize(
    "kind, settings",
    [
        ("ViT", {}),
        ("ViT", {"size": {"height": 96, "width": 160}, "resample": 3, "do_normalize": False}),
        ("ViT", {"rescale_factor": 1 / 127.5, "image_mean": [1, 0.9, 0.8], "image_std": [1, 2, 3]}),
        ("Bit", {"size": {"shortest_edge": 256}}),
        ("DeiT", {}),
    ],
)
def test_transformers_preprocessing(kind, settings, tmp_path):
    processor = getattr(transformers, f"{kind}ImageProcessor")(**settings)
    from_transformers(tmp_path, processor=processor)
    ours = vit.load(tmp_path).preprocessing
    assert_same_preprocessing(ours, lambda image: processor(image, return_tensors="pt").pixel_values[0])


@pytest.mark.parametrize("data", [{}, {"crop_mode": "squash", "crop_pct": 0.95, "mean": (0.1, 0.2, 0.3)}])
def test_timm_preprocessing(data, tmp_path):
    theirs = timm.data.create_transform(**timm.data.resolve_model_data_config(from_timm(tmp_path, data=data)))
    assert_same_preprocessing(vit.load(tmp_path).preprocessing, theirs)


@pytest.mark.parametrize(
    "architecture", ["ViTForImageClassification", "Dinov2ForImageClassification", "Dinov2WithRegistersModel"]
)
def test_weights_under_transformers_new_names(architecture, tmp_path):
    theirs = from_transformers(tmp_path, architecture)
    expected = vit.load(tmp_path).state_dict()
    theirs.save_pretrained(tmp_path, save_original_format=False)
    assert any("q_proj" in name for name in load_file(tmp_path / "model.safetensors"))
    torch.testing.assert_close(vit.load(tmp_path).state_dict(), expected, rtol=0, atol=0)


@pytest.mark.parametrize("nested, mean", [(True, 0.25), (False, 0.5)])
def test_a_whole_processors_file_goes_first(nested, mean, tmp_path):
    from_transformers(tmp_path)
    inner = transformers.ViTImageProcessor(image_mean=[0.25] * 3).to_dict()
    (tmp_path / "processor_config.json").write_text(json.dumps({"image_processor": inner} if nested else {}))
    theirs = transformers.ViTImageProcessor.from_pretrained(tmp_path)
    assert vit.load(tmp_path).preprocessing.mean == tuple(theirs.image_mean) == (mean,) * 3


def test_a_cached_model_does_not_ask_the_hub_for_a_processors_file(tmp_path, monkeypatch):
    def cached(repository, filename):
        return str(tmp_path / filename) if (tmp_path / filename).exists() else None

    from_transformers(tmp_path)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", cached)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download := Mock())
    assert vit.load("somebody/model").preprocessing.mean == (0.5,) * 3
    download.assert_not_called()


def test_a_mirror_that_fails_on_a_missing_file_still_delivers_the_model(tmp_path, monkeypatch):
    def download(repository, filename):
        if not (tmp_path / filename).exists():
            raise OSError("403 Forbidden")
        return tmp_path / filename

    from_transformers(tmp_path)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", Mock(return_value=None))
    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", Mock())
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert vit.load("somebody/model").preprocessing.mean == (0.5,) * 3


def test_a_guess_at_the_preprocessing_is_announced(tmp_path):
    from_transformers(tmp_path, "Dinov2Model")
    (tmp_path / "preprocessor_config.json").unlink()
    with pytest.warns(UserWarning, match="no preprocessor_config.json"):
        assert vit.load(tmp_path).preprocessing.mean == pytest.approx((0.485, 0.456, 0.406))


@pytest.mark.slow
def test_labels_without_the_source_libraries(tmp_path, run_python):
    from_transformers(tmp_path / "a", id2label={index: f"n{index}" for index in range(12)})
    from_timm(tmp_path / "b")
    from_timm(tmp_path / "c", num_classes=2)
    edit(tmp_path / "c/config.json", label_names=["n1", "n2"], label_descriptions={"n1": "cat", "n2": "dog"})
    code = f"import vit\nfor name in 'abc': print(vit.load({str(tmp_path)!r} + '/' + name).labels[1:3])"
    output = run_python(code, without=["timm", "transformers"])
    assert output.splitlines() == ["['n1', 'n2']", "['goldfish', 'great white shark']", "['dog']"]


def test_sharded_half_precision_weights(tmp_path):
    theirs = from_transformers(tmp_path / "whole").half()
    theirs.save_pretrained(tmp_path, max_shard_size="200KB")
    transformers.ViTImageProcessor().save_pretrained(tmp_path)
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    images = torch.randn(1, 3, 224, 224)
    assert relative_error(vit.load(tmp_path)(images), theirs.float()(images).logits) < 1e-4


@pytest.mark.parametrize(
    "make, changes, cause",
    [
        (from_transformers, {"model_type": "beit"}, "beit.*supported are vit, deit"),
        (from_transformers, {"architectures": ["ViTForMaskedImageModeling"]}, "ViTForMaskedImageModeling"),
        (from_transformers, {"hidden_act": "quick_gelu"}, "quick_gelu"),
        (from_transformers, {"use_swiglu_ffn": True}, "SwiGLU"),
        (from_transformers, {"num_hidden_layers": 1}, "unexpected weights: blocks.1"),
        (from_transformers, {"num_hidden_layers": 3}, "missing weights: blocks.2"),
        (from_transformers, {"image_size": 112}, "wrongly shaped weights: pos_embed"),
        (from_timm, {"architecture": "resnet19"}, "no architecture 'resnet19'"),
        (from_timm, {"architecture": "vit_base_patch16_clip_quickgelu_224"}, "do not fit.*clip_quickgelu"),
        (from_timm, {"model_args": {"global_pool": "avg"}}, "avg"),
        (from_timm, {"model_args": {"norm_layer": "rmsnorm"}}, "norm_layer"),
    ],
)
def test_what_is_unsupported_is_refused_by_name(make, changes, cause, tmp_path):
    make(tmp_path)
    edit(tmp_path / "config.json", **changes)
    with pytest.raises(CheckpointError, match=cause):
        vit.load(tmp_path)


def test_a_missing_third_of_qkv_is_refused(tmp_path):
    from_transformers(tmp_path)
    weights = {name: x.clone() for name, x in load_file(tmp_path / "model.safetensors").items()}
    del weights["vit.encoder.layer.1.attention.attention.key.bias"]
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(CheckpointError, match=r"layer\.1\.attention\.attention\.key\.bias"):
        vit.load(tmp_path)


def test_pickles_are_not_opened(tmp_path):
    torch.save(from_transformers(tmp_path).state_dict(), tmp_path / "pytorch_model.bin")
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(CheckpointError, match="pickles"):
        vit.load(tmp_path)


@pytest.mark.hub
@torch.no_grad()
@pytest.mark.slow
def test_a_real_checkpoint():
    name = "google/vit-base-patch16-224"
    try:
        ours = vit.load(name)
    except DownloadError:
        pytest.skip("the hub does not answer")
    theirs = transformers.ViTForImageClassification.from_pretrained(name)
    image = ours.preprocessing(vit.load_image(sample_photo()))[None]
    assert relative_error(ours(image), theirs(image).logits) < 1e-4
    assert next(vit.predict(ours, [sample_photo()])).predictions[0].label == "military uniform"
