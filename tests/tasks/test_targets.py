"""Multi-label classification and regression, beyond the contract of all tasks."""

import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn import metrics as sk
from torch.testing import assert_close

import vit
from tests.helpers import randomize, small_vit
from tests.tasks.tables import write_table
from vit.data.examples import Examples
from vit.explain import explain
from vit.tasks.classify.recipes import ClassificationRecipe
from vit.tasks.multilabel.metrics import score as score_labels
from vit.tasks.multilabel.objective import MultiLabelClassification
from vit.tasks.regress.metrics import score as score_measurements
from vit.tasks.regress.objective import Regression, find_units
from vit.tasks.targets import outputs_and_targets
from vit.training.runner import Runner
from vit.units import Units
from vit.variants import merge_tokens

TINY = {"recipe": "colour-cpu", "dim": 12, "depth": 1, "epochs": 1, "device": "cpu"}
REDS = np.linspace(0, 1, 30)
COLOURS = [(red, 0.5, 0.5) for red in REDS]
YEARS = Units([2020.0, 5e6, 0.0], [3.0, 1e6, 1e-6])


def measured(outputs, targets):
    return outputs_and_targets(lambda x: x, {"features": outputs, "label": targets}, None)


def with_task(task, model=None):
    model = randomize(model or small_vit(num_classes=3))
    model.set_task(task, YEARS if task == "regress" else None)
    return model


def test_label_scores_are_scikit_learns():
    truth = (torch.rand(50, 4) < 0.3).float()
    logits = torch.randn(50, 4) + truth
    logits[:, 3] -= 10
    scores = score_labels(measured(logits, truth), list("abcd"))
    said = logits > 0
    assert scores["map"] == pytest.approx(sk.average_precision_score(truth, logits))
    expected = sk.precision_recall_fscore_support(truth, said, average="macro", zero_division=0)[:3]
    assert [scores[name] for name in ("precision", "recall", "f1")] == pytest.approx(expected)
    assert scores["micro_f1"] == pytest.approx(sk.f1_score(truth, said, average="micro"))
    assert scores["exact_match"] == pytest.approx(sk.accuracy_score(truth, said))
    assert (scores["classes"]["d"]["predicted"], scores["classes"]["d"]["images"]) == (0, truth[:, 3].sum())


def test_errors_are_scikit_learns_on_the_known_rows():
    truth = torch.randn(40, 2) * torch.tensor([1e6, 1e-6])
    answers = truth * (1 + 0.3 * torch.randn(40, 2))
    truth[:7, 1] = torch.nan
    scores = score_measurements(measured(answers, truth), ["price", "size"])["outputs"]["size"]
    y, said = truth[7:, 1].double().numpy(), answers[7:, 1].double().numpy()
    mean = np.full(33, y.mean())
    expected = {
        "images": 33,
        "mae": sk.mean_absolute_error(y, said),
        "baseline_mae": sk.mean_absolute_error(y, mean),
        "rmse": sk.root_mean_squared_error(y, said),
        "baseline_rmse": sk.root_mean_squared_error(y, mean),
        "r2": sk.r2_score(y, said),
    }
    assert scores == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize("task", ["multilabel", "regress"])
def test_the_loss_is_pytorchs_and_an_unknown_target_adds_nothing(task):
    outputs = torch.randn(6, 2, requires_grad=True)
    targets = torch.rand(6, 2).round()
    if task == "multilabel":
        objective = MultiLabelClassification(Examples(label=targets), ClassificationRecipe())
        expected = F.binary_cross_entropy_with_logits(outputs, targets, reduction="none")
    else:
        objective = Regression(Examples(label=targets), Units([0, 0], [2, 2]), ClassificationRecipe())
        expected = F.mse_loss(outputs / 2, targets / 2, reduction="none")
    expected = expected.detach()
    expected[0, 1] = 0
    targets[0, 1] = torch.nan
    losses = objective.losses(lambda x: x, {"features": outputs, "label": targets}, torch.empty(6, 0))
    assert_close(losses, expected.mean(dim=1))
    losses.sum().backward()
    assert outputs.grad[0, 1] == 0 and outputs.grad.count_nonzero() == 11


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_every_scale_and_offset_learns_alike(tmp_path, no_plots, precision):
    fits = []
    for offset, scale in [(0, 1), (2015, 10), (3e6, 1e6), (0, 1e-6)]:
        table = write_table(tmp_path / "data", ["y"], [[offset + scale * red] for red in REDS], COLOURS)
        settings = TINY | {"epochs": 10, "learning_rate": 0.01, "precision": precision, "task": "regress"}
        fits.append(vit.train(table, tmp_path / f"run{len(fits)}", **settings)["validation"]["r2"])
    assert min(fits) > 0.9 and np.ptp(fits) < 0.01, fits


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_keeps_the_units(dtype):
    model = with_task("regress")
    images = torch.randn(4, 3, 16, 16)
    exact = model(images)
    mixed = Runner(model, "bf16").run(lambda forward: {"y": forward(images)})["y"]
    for found in (mixed, model.to(dtype)(images.to(dtype))):
        assert ((found - exact).abs() / torch.tensor(YEARS.spreads)).max() < 0.1


def test_targets_that_cannot_be_learned_are_refused():
    with pytest.raises(ValueError, match="two or more different values in the column a"):
        find_units({"a": np.array([2.5, np.nan, 2.5])})
    with pytest.raises(ValueError, match="subtract a constant"):
        find_units({"a": 1.7e9 + np.arange(100)})


@pytest.mark.parametrize("task", ["multilabel", "regress"])
@pytest.mark.parametrize("name", ["vit_mini_32", "deit_mini_32"])
def test_copies_keep_the_task_and_a_new_head_drops_it(tmp_path, task, name):
    model = with_task(task, vit.create(name, num_classes=3, depth=1))
    images = torch.randn(2, 3, 32, 32)
    vit.save(model, tmp_path)
    for copy in (vit.load(tmp_path), merge_tokens(model, 0)):
        assert copy.task == task
        assert_close(copy(images), model(images), rtol=1e-4, atol=0)
    assert vit.load(tmp_path, num_classes=3).task == "classify"
    if task == "regress":
        features = model.head_input(images)
        assert_close(model.head.folded()(features), model.head(features), rtol=1e-4, atol=0)


@pytest.mark.parametrize(
    "problem, outputs",
    [("multi_label_classification", 3), ("regression", 1), ("regression", 2), (None, 1), (None, 3)],
)
@pytest.mark.slow
def test_transformers_checkpoints_give_the_pipelines_numbers(tmp_path, problem, outputs):
    import transformers as hf

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = hf.ViTConfig(**sizes, image_size=8, patch_size=4, num_labels=outputs, problem_type=problem)
    randomize(hf.ViTForImageClassification(config)).save_pretrained(tmp_path)
    hf.ViTImageProcessor(size={"height": 8, "width": 8}).save_pretrained(tmp_path)
    write_table(tmp_path, ["y"], [[1]])
    photo = str(tmp_path / "0.png")

    theirs = hf.pipeline("image-classification", str(tmp_path), device="cpu")(photo)
    (ours,) = vit.predict(vit.load(tmp_path), [photo])
    found = ours.values if problem == "regression" else dict(ours.predictions)
    assert found == pytest.approx({answer["label"]: answer["score"] for answer in theirs}, abs=1e-5)


@pytest.mark.parametrize(
    "task, header, rows",
    [
        ("regress", ["a", "b"], [[n, n * 2 if n % 4 else ""] for n in range(30)]),
        ("multilabel", ["a", "b"], [[n % 2, n % 3 == 0] for n in range(30)]),
    ],
)
def test_the_task_is_found_and_named(tmp_path, run_vit, no_plots, task, header, rows):
    table = write_table(tmp_path / "data", header, rows)
    out = tmp_path / "run"
    small = [
        "--recipe",
        "colour-cpu",
        "--epochs",
        1,
        "--set",
        "dim=12",
        "--set",
        "depth=1",
        "--device",
        "cpu",
    ]
    result = run_vit("train", table, "--out", out, "--label-column", ",".join(header), *small)
    assert result.status == 0 and f"The task is {task}, since" in result.err
    model = vit.load(out)
    assert (model.task, model.labels) == (task, header)
    recipe = json.loads((out / "run.json").read_text())["recipe"]
    assert (recipe["warp"] + recipe["shift"] + recipe["light"] == 0) == (task == "regress")


def test_whole_numbers_need_a_task(tmp_path, no_plots):
    table = write_table(tmp_path / "data", ["y"], [[20 + n // 2 * 3] for n in range(30)])
    with pytest.raises(ValueError, match=r"15 different whole numbers in 30 rows.*--task regress"):
        vit.train(table, tmp_path / "run", **TINY)
    vit.train(table, tmp_path / "run", task="classify", **TINY)
    assert len(vit.load(tmp_path / "run").labels) == 15


@pytest.mark.slow
@pytest.mark.parametrize("task, cells", [("regress", REDS), ("multilabel", ["a;b", "b", "a"] * 10)])
def test_what_needs_classes_refuses_by_name(tmp_path, class_folders, task, cells):
    table = write_table(tmp_path / "table", ["label", "site"], [[cell, "arm"] for cell in cells])
    out = tmp_path / "run"
    saved = tmp_path / "model"
    vit.save(with_task(task), saved)
    for attempt in [
        lambda: vit.train(table, out, fusion="concat", **TINY),
        lambda: vit.train(table, out, task="fuse", **TINY),
        lambda: vit.train(table, out, teacher=saved, **TINY),
        lambda: vit.train(table, out, mixup=0.5, **TINY),
        lambda: vit.crossval(table, out, model=saved),
        lambda: vit.train(class_folders(count=3), out, teacher=saved, **TINY),
        lambda: explain(vit.load(saved), tmp_path / "table/0.png", tmp_path / "page.html"),
    ]:
        with pytest.raises(ValueError, match=f"task {task}"):
            attempt()


@pytest.mark.slow
@pytest.mark.parametrize("task, cells", [("regress", REDS), ("multilabel", ["a;b", "b", ""] * 10)])
def test_such_a_model_is_fine_tuned_pruned_and_explained(tmp_path, no_plots, task, cells):
    table = write_table(tmp_path / "data", ["label"], [[cell] for cell in cells], COLOURS)
    vit.save(with_task("regress"), tmp_path / "start")
    vit.train(table, tmp_path / "run", model=tmp_path / "start", epochs=1, device="cpu")
    model = vit.load(tmp_path / "run")
    assert model.task == task

    vit.save(vit.prune(model, table, 0.25), tmp_path / "small")
    assert vit.load(tmp_path / "small").task == task
    assert ("mae" if task == "regress" else "map") in vit.evaluate(table, tmp_path / "small", device="cpu")
    figure = explain(model, tmp_path / "data/0.png", method="overview")
    assert any("relevance" in axes.get_title() for axes in figure.axes) == (task == "multilabel")
