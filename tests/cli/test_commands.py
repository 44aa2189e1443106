import os
from types import SimpleNamespace

import pytest
import torch
from PIL import Image

import vit
from vit.checkpoints import DownloadError


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for index in range(20):
        Image.new("RGB", (30 + index, 20), (index * 12, 0, 255)).save(tmp_path / f"photos/{index:02}.png")
    return tmp_path / "photos"


def test_help_does_not_import_pytorch(run_python):
    code = "from vit.cli import main; sys.argv = ['vit', '--help']; main()"
    output = run_python(code, without=["torch", "numpy", "matplotlib"])
    assert all(command in output for command in ("demo", "shapes", "predict"))


@pytest.mark.slow
def test_predict_imports_no_library_that_it_does_not_need(run_python, model_folder, photos):
    arguments = ["vit", "predict", str(photos / "00.png"), "--model", str(model_folder)]
    code = f"from vit.cli import main; sys.argv = {arguments}; main()"
    assert "cat" in run_python(code, without=["matplotlib", "pandas", "scipy", "sklearn", "sympy"])


def test_shapes(run_vit):
    out = run_vit("shapes").out
    assert all(text in out for text in ("49×768", "50×2304", "50×3×768", "12×50×64", "86,454,760"))
    assert "blocks.11.attn.q " in run_vit("shapes", "--all").out and "blocks.11.attn.q " not in out


def test_shapes_of_other_configs(run_vit, model_folder):
    def steps(*options):
        return {step["name"]: step for step in run_vit("shapes", "--json", *options).json()}

    wide = steps("--image-size", "32x64", "--mlp", "depthwise", "--dim", 48, "--depth", 1)
    assert wide["blocks.0.mlp.depthwise"] == {
        "name": "blocks.0.mlp.depthwise", "shape": [9, 192], "parameters": 1920, "flops": 2 * 9 * 8 * 192
    }  # fmt: skip
    assert steps("--model", "vit_tiny_patch16_224")["tokens"]["shape"] == [197, 192]
    assert steps("--model", model_folder)["logits"]["shape"] == [3]


def test_predict_gives_each_file_its_own_result(run_vit, model_folder, photos):
    (photos / "07.png").write_text("not an image")
    run = run_vit("predict", photos, photos / "absent.png", "--model", model_folder, "--top-k", 2, "--json")
    assert run.status == 1
    assert len(run.err.splitlines()) == 2 and "07.png" in run.err and "absent.png" in run.err
    assert [row["path"] for row in run.json()] == [str(photos / f"{n:02}.png") for n in range(20) if n != 7]

    model = vit.load(model_folder)
    for row in run.json():
        best = model(model.preprocessing(vit.load_image(row["path"]))[None]).softmax(-1)[0].topk(2)
        assert row["predictions"] == [
            {"label": model.labels[index], "probability": pytest.approx(probability, abs=1e-3)}
            for probability, index in zip(best.values.tolist(), best.indices)
        ]


def test_wildcards_are_expanded_on_windows(run_vit, model_folder, photos, monkeypatch):
    monkeypatch.setattr("typer.core.os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    assert len(run_vit("predict", photos / "1*.png", "--model", model_folder, "--json").json()) == 10


def test_no_arguments_give_the_help(run_vit):
    run = run_vit()
    assert run.status == 0 and "Usage: vit" in run.out


def test_predict_on_every_backend(run_vit, model_folder, photos, backend, device):
    run = run_vit(
        "predict", photos / "00.png", "--model", model_folder, "--backend", backend, "--device", device
    )
    assert (run.status, run.err, len(run.out.splitlines())) == (0, "", 1 + 3)


def test_predict_reads_only_a_batch_ahead(model_folder, photos):
    paths = iter(sorted(photos.iterdir()))
    next(vit.predict(vit.load(model_folder), paths, batch_size=4))
    assert len(list(paths)) == 20 - 2 * 4


def test_names_and_labels_stay_text(run_vit, model_folder, photos):
    model = vit.load(model_folder)
    model.labels = ["[bold]a[/]", "\x1b[2Jb", "c"]
    vit.save(model, model_folder)
    path = (photos / "00.png").rename(photos / "[red]\x1b]0;x.png")
    out = run_vit("predict", path, "--model", model_folder).out
    assert "\x1b" not in out and "[bold]a[/]" in out and r"[red]\x1b]0;x.png" in out


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ("shapes --heads 5", "5 heads"),
        ("shapes --image-size big", "112x224"),
        ("shapes --model no_such_net", "no_such_net"),
        ("predict {photos} --model {photos}", "config.json"),
        ("predict {photos} --model {model} --backend flash", "flash"),
        ("predict {photos} --model {model} --top-k 0", "top_k"),
        ("predict {model} --model {model}", "no images"),
        ("demo {model}/config.json", "not a readable image"),
        ("predict {photos} --top-k many", "--top-k"),
        ("predict", "PATH"),
        ("frobnicate", "frobnicate"),
    ],
)
def test_bad_input_gets_one_line(arguments, cause, run_vit, model_folder, photos):
    run = run_vit(*(word.format(photos=photos, model=model_folder) for word in arguments.split()))
    assert run.status != 0 and run.out == ""
    assert len(run.err.splitlines()) == 1 and cause in run.err


def test_models_that_cannot_classify(photos):
    config = {"image_size": 8, "patch_size": 8, "dim": 4, "heads": 1, "depth": 1}
    with pytest.raises(ValueError, match="no classification head"):
        next(vit.predict(vit.ViT(vit.ViTConfig(**config, num_classes=0)), photos / "00.png"))
    broken = vit.ViT(vit.ViTConfig(**config))
    broken.cls_token.data.fill_(torch.nan)
    with pytest.raises(ValueError, match="not finite"):
        next(vit.predict(broken, photos / "00.png"))


@pytest.mark.triton
def test_demo(run_vit, model_folder, tmp_path):
    run = run_vit("demo", "--model", model_folder, "--out", tmp_path / "look.png", "--json")
    report = run.json()
    assert run.status == 0
    assert [error["ok"] for error in report["kernel"]["errors"].values()] == [True, True]
    assert ("triton" in report["kernel"]["seconds"]) != ("interpreter" in str(report["kernel"]["notes"]))
    counts = report["kernel"]["results"][0]["bytes"]
    assert counts["triton"] == counts["floor"] != counts["reference"]
    assert report["shapes"][1]["shape"] == [49, 768]
    assert len(report["prediction"]["predictions"]) == 3
    assert Image.open(tmp_path / "look.png").width > 500


@pytest.mark.slow
def test_demo_offline_does_the_rest(run_vit, monkeypatch):
    def offline(name):
        raise DownloadError("the hub did not deliver it")

    monkeypatch.setattr(vit, "load", offline)
    run = run_vit("demo")
    assert run.status == 0
    assert all(text in run.out for text in ("50×2304", "forward + backward", "the picture too: the hub"))


@pytest.mark.slow
def test_demo_opens_with_the_prediction(run_vit, model_folder, tmp_path):
    run = run_vit("demo", "--model", model_folder, "--out", tmp_path / "look.png", "--precision", "bf16")
    _, photo, likeliest, *_ = run.out.splitlines()
    assert photo == "grace_hopper.jpg" and likeliest.split()[-1] in ("cat", "dog", "fox")
    assert run.status == 0 and "in bfloat16" in run.out and "counts, not times" in run.out


def test_predict_checks_its_arguments_before_it_is_iterated(model_folder):
    with pytest.raises(ValueError, match="top_k"):
        vit.predict(vit.load(model_folder), [], top_k=0)


def test_shapes_are_those_at_which_a_checkpoint_runs(run_vit, model_folder):
    model = vit.load(model_folder)
    model.preprocessing = model.preprocessing.at_size((8, 24))
    vit.save(model, model_folder)
    steps = run_vit("shapes", "--model", model_folder, "--json").json()
    assert steps[0]["shape"] == [3, 8, 24]
    assert sum(step["parameters"] for step in steps) == sum(x.numel() for x in model.parameters())
    assert run_vit("shapes", "--model", model_folder, "--image-size", 32, "--json").json()[0]["shape"] == [
        3,
        32,
        32,
    ]
