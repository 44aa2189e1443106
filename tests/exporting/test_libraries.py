"""Exports for timm and transformers, used as their users would use them, and read back by `vit.load`."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import vit
from tests.helpers import relative_error, scramble
from vit.data.images import sample_photo
from vit.exporting.timm import _data_config
from vit.extras import import_extra
from vit.preprocessing import Preprocessing
from vit.units import Units
from vit.variants import build
from vit.variants.timm_backbone import TimmConfig, timm_preprocessing

SMALL = {"image_size": 32, "patch_size": 8, "dim": 16, "depth": 1, "heads": 2, "num_classes": 3}
STAGES = {"dims": (8, 16), "depths": (2, 1), "heads": (1, 2), "num_classes": 3}
FOUR_STAGES = {"dims": (8, 16, 16, 24), "depths": (2, 1, 1, 1), "heads": (8,) * 4, "mlp_ratios": (2,) * 4}
THREE_SCALES = FOUR_STAGES | {"dims": (8, 16, 16, 16), "num_classes": 3}
VIT, DEIT, SWIN = "vit_mini_32", "deit_mini_32", "swin_mini_32"
DINOV2, REGISTERS = "vit_small_patch14_dinov2", "vit_small_patch14_reg4_dinov2"
MEAN, STD = (0.4, 0.5, 0.6), (0.2, 0.3, 0.25)
CROP = Preprocessing((37, 37), (32, 32), MEAN, STD, "bicubic", keep_proportions=True)

# The name, its settings, and any preprocessing of its own. Those with an image_size of 72 run at 32.
BOTH = {
    "vit": (VIT, SMALL | {"activation": "gelu_tanh"}, CROP),
    "oblong": (VIT, SMALL | {"mlp_ratio": 1.3}, Preprocessing.plain((16, 40), 3)),
    "sincos": (VIT, SMALL | {"positions": "sincos"}, replace(CROP, keep_proportions=False)),
    "no positions, no head": (VIT, SMALL | {"positions": "none", "num_classes": 0}, None),
    "grey": (VIT, SMALL | {"channels": 1}, None),
    "deit": (DEIT, SMALL, None),
    "deit with one head": (DEIT, SMALL | {"distilled": False}, None),
    "dinov2": (DINOV2, SMALL | {"image_size": 72}, Preprocessing.plain((32, 32), 3)),
    "dinov2 with no head": (DINOV2, SMALL | {"image_size": 72, "num_classes": 0}, CROP),
    "registers": (REGISTERS, SMALL | {"image_size": 72, "registers": 2}, CROP),
    "swin": (SWIN, STAGES, None),
    "swin with no head": (SWIN, STAGES | {"num_classes": 0}, None),
}
CASES = {
    "timm": BOTH
    | {
        "cait": ("cait_mini_32", SMALL | {"image_size": 72}, CROP),
        "clip": ("clip_mini_32", SMALL, None),
        "coat": ("coat_mini_32", FOUR_STAGES | {"num_classes": 3}, None),
        "parallel coat": ("coat_parallel_mini_32", THREE_SCALES, None),
        "parallel coat, mean patch": ("coat_parallel_mini_32", THREE_SCALES | {"pool_patches": True}, None),
        "crossvit": ("crossvit_mini_32", {"coarse_size": 24, "depths": (1, 2), "num_classes": 3}, None),
        "pit": ("pit_mini_32", STAGES | {"distilled": True}, Preprocessing.plain((24, 40), 3)),
        "siglip": ("siglip_mini_32", SMALL | {"activation": "gelu_tanh"}, None),
        "resnet": ("test_resnet", {}, None),
    },
    "transformers": BOTH
    | {
        "mean patch": (DINOV2, SMALL | {"pool_patches": True}, None),
        "padded swin": (SWIN, STAGES | {"window": 3, "pad_before_shift": True}, None),
        "deit with no head": (DEIT, SMALL | {"num_classes": 0}, None),
    },
}


def make(name, changes, preprocessing=None):
    if name == "test_resnet":
        model = build(TimmConfig(name, image_size=64, num_classes=3)).eval()
    else:
        model = scramble(vit.create(name, **changes))
    model.labels = ["cat", "café", "dog"][: model.config.num_classes]
    model.preprocessing = preprocessing or model.preprocessing
    return model


def follow_the_usage(exported, image):
    """The variables that the printed lines leave behind."""
    names = {exported.format: import_extra(exported.format, "this test"), "image": image}
    image.save("photo.jpg", format="PNG")
    *earlier, last = exported.usage
    exec("\n".join([*earlier, last if " = " in last else f"answers = {last}"]), names)
    return names


@pytest.fixture
def photo(tmp_path, monkeypatch):
    """Its margins are even, so that every library cuts out the same centre."""
    monkeypatch.chdir(tmp_path)
    return Image.open(sample_photo()).resize((74, 90))


@pytest.mark.slow
@pytest.mark.parametrize("format, case", [(format, case) for format in CASES for case in CASES[format]])
@torch.no_grad()
def test_from_a_photo_to_the_answer_and_back_into_vit(format, case, photo):
    model = make(*CASES[format][case])
    model.learned_from = frozenset({"0123456789abcdef"})
    exported = vit.export(model, "out", format)
    wanted = model(model.preprocessing(photo)[None])

    # Their resize is rounded otherwise by up to a grey level, so this is looser than the comparison below.
    names = follow_the_usage(exported, photo)
    if "answers" in names:
        scores = {answer["label"]: answer["score"] for answer in names["answers"]}
        assert scores == pytest.approx(dict(zip(model.labels, wanted[0].softmax(0).tolist())), abs=5e-3)
    else:
        assert relative_error(names["logits" if model.labels else "features"], wanted) < 2e-2
    if format == "timm" and model.labels:
        assert names["model"].pretrained_cfg["label_names"] == model.labels

    back = vit.load("out")
    images = torch.randn(2, model.config.channels, *model.preprocessing.size)
    assert relative_error(back(images.expand(-1, back.config.channels, -1, -1)), model(images)) < 1e-4
    assert back.labels == model.labels and not back.learned_from
    if case != "grey":
        assert (
            replace(back.preprocessing, margin_rounding=model.preprocessing.margin_rounding)
            == model.preprocessing
        )
    for path in exported.path.iterdir():
        assert b"0123456789abcdef" not in path.read_bytes()
        assert bytes(path.resolve().parent.parent) not in path.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("task, name", [("multilabel", VIT), ("regress", DINOV2), ("regress", DEIT)])
def test_the_pipeline_gives_the_numbers_of_other_tasks(task, name, photo):
    model = make(name, SMALL)
    model.set_task(task, Units((2020.0, 0.0, -5.0), (10.0, 1.0, 2.0)) if task == "regress" else None)
    photo = photo.resize((32, 32))
    answers = follow_the_usage(vit.export(model, "out", "transformers"), photo)["answers"]
    outputs = model(model.preprocessing(photo)[None])[0]
    wanted = dict(zip(model.labels, (outputs if task == "regress" else outputs.sigmoid()).tolist()))
    assert {answer["label"]: answer["score"] for answer in answers} == pytest.approx(wanted, abs=1e-3)
    assert vit.load("out").task == task
    with pytest.raises(ValueError, match=f"timm cannot express a model of the task {task}"):
        vit.export(model, "other", "timm")


@pytest.mark.slow
def test_timm_can_give_an_export_a_new_head(tmp_path):
    model = make(DEIT, SMALL)
    vit.export(model, tmp_path / "out", "timm")
    theirs = import_extra("timm", "this test").create_model(f"local-dir:{tmp_path}/out", True, num_classes=7)
    assert theirs.head_dist.out_features == 7 and torch.equal(theirs.norm.weight, model.norm.weight)


@pytest.mark.parametrize(
    "format, name, changes, idea",
    [
        ("timm", VIT, {"merge": 2}, "token merging"),
        ("timm", VIT, {"positions": "rope"}, "rope positions"),
        ("timm", "deepvit_mini_32", {}, "the family deepvit"),
        ("timm", "coat_mini_32", {}, "four stages"),
        ("transformers", VIT, {"mlp": "depthwise"}, "the depthwise MLP"),
        ("transformers", VIT, {"depth": 1, "kept_heads": (1,), "kept_units": (8,)}, "pruned"),
        ("transformers", "pit_mini_32", {}, "the family pit"),
        ("transformers", SWIN, {"window": 3}, "pad_before_shift=False"),
        pytest.param("timm", VIT, {"norm_eps": 0.1}, "norm_eps of 0.1", marks=pytest.mark.slow),
        pytest.param("timm", DINOV2, SMALL | {"pool_patches": True}, "mean patch", marks=pytest.mark.slow),
    ],
)
def test_what_a_library_lacks_is_refused_by_name(format, name, changes, idea, tmp_path):
    with pytest.raises(ValueError, match=f"{format} cannot express .*{idea}.*: use --format onnx"):
        vit.export(vit.create(name, **changes), tmp_path / "out", format)
    assert not any(tmp_path.iterdir())


@given(size=st.integers(1, 1024), margin=st.integers(0, 300), keep_proportions=st.booleans())
def test_timm_resizes_to_our_size(size, margin, keep_proportions):
    ours = Preprocessing((size + margin,) * 2, (size, size), MEAN, STD, "bicubic", keep_proportions, "even")
    assert timm_preprocessing(_data_config(ours)) == ours
