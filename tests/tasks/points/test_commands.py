"""Each command either works with a model of clouds or says in one line that it does not."""

import numpy as np
import pytest
import torch
from PIL import Image

import vit
from tests.helpers import small_vit
from tests.tasks.points import clouds
from tests.tasks.points.tiny import SMALL
from vit.explain.costs import walk
from vit.explain.pictures import explain
from vit.tasks.points.data.reading import read_cloud
from vit.tasks.points.models.catalogue import NAMED
from vit.tasks.points.models.groups import PointViT, PointViTConfig
from vit.tasks.points.plots import VIEWS, directions
from vit.variants import skeleton


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clouds.class_folders(tmp_path / "parts", 2)
    torch.manual_seed(0)
    model = PointViT(PointViTConfig(num_classes=3, **SMALL)).eval()
    model.labels = list(clouds.SIDES)
    vit.save(model, "run")
    return model


def test_predict_answers_a_folder_and_names_what_it_cannot_read(model, tmp_path):
    (tmp_path / "parts/ball/0.ply").touch()
    results = list(vit.predict("run", ["parts/ball", Image.new("RGB", (8, 8)), "gone.ply"], top_k=1))
    assert [result.error for result in results] == [
        None,
        "parts/ball/0.ply: it is empty",
        None,
        "image 1: this is an image, and the model takes point clouds",
        "gone.ply: no such file or folder",
    ]
    logits = model(torch.from_numpy(read_cloud("parts/ball/1.npy", 32))[None])
    assert results[2].predictions[0].probability == pytest.approx(logits.softmax(1).max().item(), abs=1e-6)


def test_predict_takes_a_table_of_files(model, tmp_path):
    (tmp_path / "list.csv").write_text("file,note\nparts/rod/1.npy,new\n")
    [listed], [alone] = vit.predict("run", "list.csv"), vit.predict("run", "parts/rod/1.npy")
    assert listed.predictions == alone.predictions != []


@pytest.mark.slow
def test_explain_colours_each_point_by_its_attention(model):
    figure = explain(model, "parts/rod/0.npy", "look.png")
    points = read_cloud("parts/rod/0.npy", 32)
    [weights] = model.point_attention(torch.from_numpy(points)[None]).numpy()
    [dots] = figure.axes[list(VIEWS).index("from the front")].collections
    drawn = np.column_stack([dots.get_offsets(), dots.get_array()])
    expected = np.column_stack([points[:, [0, 2]], weights / weights.mean()])
    np.testing.assert_allclose(sorted(drawn.tolist()), sorted(expected.tolist()), atol=1e-6)


@pytest.mark.slow
def test_explain_runs_on_a_card(model, card, run_vit):
    run = run_vit("explain", "parts/rod/0.npy", "--model", "run", "--out", "look.png", "--precision", "auto")
    assert run.status == 0 and not run.err


@pytest.mark.parametrize("view", VIEWS)
def test_no_view_is_mirrored(view):
    assert np.linalg.det(directions(*VIEWS[view])) == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in NAMED if name.endswith("_mini")])
def test_shapes_counts_every_weight(name):
    steps = walk(NAMED[name])
    assert steps[0][:2] == ("points", (NAMED[name].points, 3))
    assert sum(step.parameters for step in steps) == sum(
        x.numel() for x in skeleton(NAMED[name]).parameters()
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("predict data/red/0.png --model run", "this is an image"),
        ("predict data --model run", "no clouds in this folder"),
        ("predict parts/rod/0.npy --model photos", "not a readable image"),
        ("predict parts --model run --merge 2", "cannot merge tokens"),
        ("explain data/red/0.png --model run --out a.png", "this is an image"),
        ("explain parts/rod/0.npy --model run --out a.html", "save a .png"),
        ("explain parts/rod/0.npy --model run --out a.png --layer 0", "one picture"),
        ("evaluate data --model run", "no readable clouds"),
        ("embed data --model run --out a.npz", "this model reads clouds"),
        ("similar data/red/0.png data --model run", "this model reads clouds"),
        ("audit data --model run", "this model reads clouds"),
        ("audit parts --model photos", "is for the task points"),
        ("crossval parts --out folds", "is for the task points"),
        ("prune parts --model run --out pruned", "cannot be pruned"),
        ("export run --out a.onnx", "cannot be exported"),
        ("export run --out a --format timm", "cannot be exported"),
        ("train data --model run --out new", "this model reads clouds"),
        ("train parts --task points --model photos --out new", "this model reads images"),
        ("train parts --task points --model run --freeze --out new", "trained whole"),
    ],
)
def test_a_refusal_is_one_line(command, cause, model, class_folders, run_vit):
    class_folders(count=6)
    vit.save(small_vit(), "photos")
    run = run_vit(*command.split())
    assert run.status == 1 and cause in run.err and run.err.count("\n") == 1
