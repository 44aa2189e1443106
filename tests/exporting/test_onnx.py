"""ONNX exports, in ONNX Runtime and in OpenVINO. Tracing takes seconds, so each model is as small as can be."""

import json
import re
import runpy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import vit
import vit.classifier
from tests.docs.examples import ROOT, examples
from tests.helpers import relative_error, scramble, small_vit
from tests.variants.families import SMALL_DINOV2
from vit.data.images import sample_photo
from vit.exporting.onnx import graph_of
from vit.extras import import_extra
from vit.preprocessing import Preprocessing
from vit.registry import task_of
from vit.tasks.classify.task import Classify
from vit.tasks.fuse.encoder import Field
from vit.tasks.fuse.model import Fused
from vit.units import Units
from vit.variants import FAMILIES, build, family_of, named_config, override
from vit.variants.timm_backbone import TimmConfig

pytestmark = pytest.mark.slow

ONE_STAGE = {"dims": (16,), "depths": (1,), "heads": (2,), "mlp_ratios": (1,)}
TWO_STAGES = {"dims": (8, 16), "heads": (1, 2), "mlp_ratios": (1, 1)}
# Each case has several ideas at once. The plain ViT and timm's backbone are in the tests further down.
CASES = {
    "merged and pruned": (
        "vit_mini_32",
        {"depth": 2, "merge": 9, "positions": "sincos", "kept_heads": (1, 2), "kept_units": (8, 16)},
    ),
    "relative": ("deit_mini_32", {"depth": 1, "positions": "relative"}),
    "resized": ("vit_small_patch14_reg4_dinov2", SMALL_DINOV2 | {"depth": 1, "image_size": 72}),
    "rope": ("conv_stem_vit", {"depth": 1, "positions": "rope"}),
    "localvit": ("localvit_mini_32", {"depth": 1}),
    "cait": ("cait_mini_32", {"depth": 1}),
    "clip": ("clip_mini_32", {"depth": 1}),
    "cnn": ("cnn", {}),
    "coat": ("coat_mini_32", ONE_STAGE),
    "coat_parallel": ("coat_parallel_mini_32", {"parallel_depth": 1}),
    "crossvit": ("crossvit_mini_32", {"rounds": 1, "coarse_size": 16}),
    "deepvit": ("deepvit_mini_32", {"depth": 1}),
    "pit": ("pit_mini_32", TWO_STAGES | {"depths": (1, 1), "distilled": True}),
    "siglip": ("siglip_mini_32", {"depth": 1}),
    "swin": ("swin_mini_32", TWO_STAGES | {"depths": (2, 1), "window": 3}),
    "t2t": ("t2t_vit_mini_32", {"depth": 1}),
}
FIELDS = (Field("age", None, 50.0, 10.0), Field("sex", ["f", "m"]), Field("site", []), Field("year"))


def in_both_runtimes(graph, inputs):
    """Each runtime's outputs, for the bytes of an ONNX file."""
    inputs = {name: x.numpy() for name, x in inputs.items()}
    session = import_extra("onnxruntime", "this test").InferenceSession(graph)
    core = import_extra("openvino", "this test").Core()
    compiled = core.compile_model(core.read_model(graph), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return [list(map(torch.from_numpy, x)) for x in (session.run(None, inputs), compiled(inputs).to_tuple())]


@torch.no_grad()
def assert_agrees(model, path):
    inputs = task_of(model).example_inputs(model, 5)
    for [found] in in_both_runtimes(path.read_bytes(), inputs):
        assert relative_error(found, model(*inputs.values())) < 1e-4


def metadata_of(path):
    return {entry.key: entry.value for entry in import_extra("onnx", "this test").load(path).metadata_props}


def write_program(name, folder):
    """A file from the manual."""
    (text,) = [
        block.text for block in examples(ROOT / "docs/export.md") if block.text.startswith(f"# {name}\n")
    ]
    (folder / name).write_text(text, encoding="utf-8")
    return str(folder / name)


def test_every_family_has_a_case():
    covered = {family_of(override(named_config(name), changes)) for name, changes in CASES.values()}
    assert covered | {"vit", "timm"} == FAMILIES.keys()


@pytest.mark.parametrize("case", CASES)
def test_both_runtimes_give_our_outputs(case, tmp_path):
    name, changes = CASES[case]
    model = scramble(vit.create(name, **changes))
    if case == "resized":
        model.preprocessing = model.preprocessing.at_size((32, 48))
    vit.export(model, tmp_path / "model.onnx")
    assert_agrees(model, tmp_path / "model.onnx")


def test_the_command_and_the_manuals_program(run_vit, tmp_path, capsys, monkeypatch, run_python):
    model = scramble(small_vit(depth=1, num_classes=7))
    model.labels = ["bow tie", "café", *"abcde"]
    model.preprocessing = Preprocessing(
        (19, 19), (16, 16), (0.4, 0.5, 0.6), (0.2, 0.3, 0.1), "bicubic", True, "even"
    )
    model.learned_from = frozenset({"0123456789abcdef"})
    vit.save(model, tmp_path / "run")
    out = tmp_path / "exports" / "model.onnx"
    run = run_vit("export", tmp_path / "run", "--out", out)
    assert (run.status, run.err) == (0, "") and len(run.out.splitlines()) <= 6
    assert list(out.parent.iterdir()) == [out]
    assert metadata_of(out).keys() == {"task", "labels", "preprocessing"}
    assert not re.search(rb"0123456789abcdef|\.py|pkg\.|" + re.escape(bytes(tmp_path)), out.read_bytes())

    # The printed lines work as they stand.
    names = {"onnxruntime": import_extra("onnxruntime", "this test"), "images": np.zeros((2, 3, 16, 16), "f")}
    exec("\n".join(line.strip() for line in run.out.splitlines() if line.startswith(" ")), names)
    assert names["logits"].shape == (2, 7)

    exif = Image.Exif()
    exif[0x0112] = 6  # The camera was held on its side.
    photo = str(tmp_path / "photo.jpg")
    Image.open(sample_photo()).save(photo, exif=exif)
    program = write_program("classify.py", tmp_path)
    code = (
        f"import runpy; sys.argv[1:] = {[str(out), photo]}; runpy.run_path({program!r}, run_name='__main__')"
    )
    printed = run_python(code, without=["torch", "vit"], PYTHONUTF8="1")
    assert printed == run_vit("predict", photo, "--model", tmp_path / "run", "--device", "cpu").out


def test_a_table_is_encoded_from_the_metadata_alone(tmp_path):
    backbone = build(TimmConfig("test_resnet", image_size=128)).eval()
    model = Fused.around(backbone, "concat", FIELDS, ["benign", "malignant"]).eval()
    scramble(model.head)
    out = tmp_path / "model.onnx"
    vit.export(model, out)

    Image.open(sample_photo()).save(tmp_path / "photo.png")
    table = tmp_path / "new.csv"
    table.write_text("image,age,sex,site,year\nphoto.png,61,M,,2020\nphoto.png,,f,,\nphoto.png,900,,,\n")
    rows = [{"age": 61, "sex": "M", "year": 2020}, {"age": np.nan, "sex": "f"}, {"age": 900}]
    metadata = metadata_of(out)
    prepare = runpy.run_path(write_program("classify.py", tmp_path))["prepare"]
    encode_row = runpy.run_path(write_program("encode_row.py", tmp_path))["encode_row"]
    inputs = {
        "images": [prepare(tmp_path / "photo.png", json.loads(metadata["preprocessing"]))] * 3,
        "rows": [encode_row(row, json.loads(metadata["fields"])) for row in rows],
    }
    inputs = {name: torch.from_numpy(np.stack(x)) for name, x in inputs.items()}
    wanted = [dict(result.predictions)["malignant"] for result in vit.predict(model, table)]
    assert metadata["task"] == "fuse" and len(set(wanted)) == 3
    for [logits] in in_both_runtimes(out.read_bytes(), inputs):
        assert logits.softmax(dim=1)[:, 1].tolist() == pytest.approx(wanted, abs=1e-5)


@dataclass(frozen=True)
class MeansConfig(vit.classifier.Config):
    image_size: int = 8
    channels: int = 3
    num_classes: int = 2


class Means(vit.classifier.Classifier):
    """The least that is a model, so it is traced in a moment."""

    def __init__(self, config):
        super().__init__(config)
        self.head = torch.nn.Linear(config.channels, config.num_classes)

    def features(self, images):
        return images.mean(dim=(2, 3))


def test_a_registered_variant_in_half_precision_is_exported_in_fp32_and_left_alone(own_variants, tmp_path):
    vit.register("means", MeansConfig, Means)
    model = vit.create("means").bfloat16()
    state = torch.get_rng_state()
    vit.export(vit.accelerate(model), tmp_path / "model.onnx")
    assert model.training and model.head.weight.dtype == torch.bfloat16 and model.head.weight.requires_grad
    assert torch.equal(state, torch.get_rng_state())
    assert_agrees(model.float(), tmp_path / "model.onnx")

    vit.save(scramble(model), tmp_path / "saved")
    vit.export(tmp_path / "saved", tmp_path / "model.onnx")  # It replaces the first.
    assert_agrees(model, tmp_path / "model.onnx")


def test_a_regression_answers_in_its_units(tmp_path):
    model = Means(MeansConfig())
    model.set_task("regress", Units(means=(2020.0, 0.0), spreads=(10.0, 0.5)))
    assert vit.export(model, tmp_path / "model.onnx").usage[2].startswith("[values] =")
    assert metadata_of(tmp_path / "model.onnx")["task"] == "regress"
    assert_agrees(model, tmp_path / "model.onnx")


def test_a_model_on_a_card_stays_there(card, tmp_path):
    model = Means(MeansConfig()).to("cuda")
    vit.export(model, tmp_path / "model.onnx")
    assert model.head.weight.is_cuda
    assert_agrees(model.cpu(), tmp_path / "model.onnx")


def test_a_task_names_its_own_inputs_and_outputs(tmp_path, monkeypatch):
    class Points(Classify):
        def example_inputs(self, model, count):
            return {"points": torch.randn(count, 6, 3)}

        def output_names(self, model):
            return ["scores", "nearest"]

        def export_metadata(self, model):
            return {"points": 6}

    class Model(Means):
        def forward(self, points):
            return self.head(points), points.square().sum(dim=2).argmin(dim=1)

    monkeypatch.setattr("vit.registry.find_task", lambda name: Points())
    model, out = Model(MeansConfig()), tmp_path / "model.onnx"
    assert "[scores, nearest] = session.run(None, {'points': points})" in vit.export(model, out).usage[2]
    assert metadata_of(out)["points"] == "6"
    points = torch.randn(4, 6, 3)
    for outputs in in_both_runtimes(out.read_bytes(), {"points": points}):
        torch.testing.assert_close(outputs, list(model(points)))


@pytest.mark.parametrize(
    "features, message",
    [
        (lambda x: x.reshape(len(x), 3, 64).mean(dim=2), r"write x\.shape\[0\]"),
        (lambda x: x.mean(dim=(2, 3)) if x.sum() > 0 else x.amax(dim=(2, 3)), "cannot turn this Means"),
    ],
)
def test_code_that_cannot_be_traced_gets_one_line(features, message, capfd):
    model = Means(MeansConfig())
    model.features = features
    with pytest.raises(ValueError, match=message) as caught:
        graph_of(model)
    assert "\n" not in str(caught.value) and capfd.readouterr() == ("", "")


def test_a_head_of_zeros_does_not_hide_a_wrong_body(tmp_path):
    model = Means(MeansConfig())
    for weight in model.head.parameters():
        torch.nn.init.zeros_(weight)
    vit.export(model, tmp_path / "model.onnx")
    before = Path(tmp_path / "model.onnx").read_bytes()

    model.features = lambda x: x.mean(dim=(2, 3)) * (2 if torch.compiler.is_exporting() else 1)
    with pytest.raises(ValueError, match="its outputs differ"):
        vit.export(model, tmp_path / "model.onnx")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
