"""What every task must do. A new task adds only its tiny data, as tests/tasks/tiny.py describes."""

import json
import math
import re
from importlib import import_module

import pandas as pd
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import vit
from tests.forking import run_as_two_processes, vit_command
from tests.helpers import StopAfter, assert_same_weights, flat
from vit.registry import TASKS, task_name

SHORT = 3  # epochs, where learning is not the point


class Case:
    """A task with its tiny data."""

    def __init__(self, task, folder):
        self.task = task
        self.tiny = import_module(f"tests.tasks.{task}.tiny").make(folder)

    def train(self, out, **changes):
        arguments = {"epochs": SHORT, "device": "cpu"} | self.tiny.options | self.tiny.settings | changes
        return vit.train(self.tiny.data, out, task=self.task, **arguments)

    def command(self, out, epochs=SHORT, **settings):
        words = ["train", self.tiny.data, "--out", out, "--task", self.task, "--epochs", epochs, "--json"]
        for name, value in self.tiny.options.items():
            words += [f"--{name.replace('_', '-')}", value]
        for name, value in (self.tiny.settings | settings).items():
            words += ["--set", f"{name}={value}"]
        return [str(word) for word in words]


@pytest.fixture(scope="module", params=TASKS)
def case(request, tmp_path_factory):
    return Case(request.param, tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def run(case, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    report = case.train(out, epochs=case.tiny.epochs)
    assert json.loads((out / "metrics.json").read_text()) == report
    return out


def metrics(run):
    return json.loads((run / "metrics.json").read_text())


def losses(report):
    return [epoch[name] for epoch in report["history"] for name in ("train_loss", "validation_loss")]


def assert_same_training(first, second):
    """Up to the order of the sums."""
    assert losses(metrics(first)) == pytest.approx(losses(metrics(second)), rel=1e-4)
    assert flat(metrics(first)["test"]) == pytest.approx(flat(metrics(second)["test"]))
    # The keys' bias has no effect, so its gradient is rounding noise, which Adam scales up.
    weights = [
        {name: x for name, x in vit.load(out).state_dict().items() if "qkv.bias" not in name}
        for out in (first, second)
    ]
    assert_close(*weights, rtol=1e-4, atol=1e-5)


def test_it_learns_a_tiny_set_and_draws_it(case, run):
    assert metrics(run)["test"][case.tiny.score] >= case.tiny.good
    assert {path.name for path in run.glob("*.png")} > {"curves.png"}


def test_evaluate_equals_metrics_json(case, run, run_vit):
    command = ["evaluate", case.tiny.data, "--model", run, "--device", "cpu"]
    for split in ("validation", "test"):
        assert run_vit(*command, "--split", split, "--json").json() == {"split": split, **metrics(run)[split]}
    assert f"{metrics(run)['test'][case.tiny.score]:.4f}" in run_vit(*command).out


def test_evaluate_and_predict_write_the_same_answers(case, run, tmp_path):
    vit.evaluate(case.tiny.data, run, split="all", out=tmp_path / "scored.csv", device="cpu")
    images = case.tiny.images or case.tiny.data
    written = vit.predict(run, images, out=tmp_path / "predicted.csv", device="cpu")
    scored = pd.read_csv(tmp_path / "scored.csv", index_col="path")
    results = list(vit.predict(run, images, device="cpu"))
    paths = [result.path for result in results]
    predicted = pd.read_csv(written["out"])
    assert len(predicted) == written["rows"]
    if hasattr(results[0], "rows"):  # The file has a row for each object, and the scores count them.
        assert len(predicted) == sum(len(result.rows()) for result in results)
        predicted = pd.DataFrame([result.columns() for result in results])
    predicted = predicted.set_axis(paths).loc[scored.index]
    answers = list(scored.filter(regex=case.tiny.answer_columns))
    assert answers and len(scored) == len(results)
    if case.tiny.label_columns:
        assert len(scored.filter(regex=case.tiny.label_columns).columns)
    pd.testing.assert_frame_equal(scored[answers], predicted[answers], atol=1e-4, check_names=False)


def test_it_predicts(case, run, run_vit):
    results = list(vit.predict(vit.load(run), case.tiny.inputs))
    assert case.tiny.is_right(results)
    command = ["predict", *case.tiny.inputs, "--model", run, "--device", "cpu"]
    assert run_vit(*command, "--json").json() == [result.record() for result in results]
    assert run_vit(*command).out.splitlines() == [line for result in results for line in result.lines()]


def test_it_is_loaded_as_it_was_trained(case, tmp_path, no_plots, monkeypatch):
    trained = []

    def keep_and_save(model, folder):
        trained.append(model)
        vit.save(model, folder)

    monkeypatch.setattr("vit.training.run.write_model", keep_and_save)
    case.train(tmp_path, epochs=1)
    model, copy = trained[-1], vit.load(tmp_path)
    assert (task_name(copy), copy.config) == (case.task, model.config)
    assert_close(copy.state_dict(), model.state_dict(), rtol=0, atol=0)
    answers = [[result.record() for result in vit.predict(each, case.tiny.inputs)] for each in (model, copy)]
    assert answers[0] == answers[1]


@pytest.mark.slow
def test_it_trains_a_head_on_a_frozen_body(case, tmp_path, no_plots):
    if case.tiny.body is None:
        pytest.skip("this task trains no head alone")

    def train(out, **changes):
        options = {"model": body, "freeze": True, "epochs": SHORT, "device": "cpu"} | changes
        return vit.train(case.tiny.data, tmp_path / out, task=case.task, **options)

    body = case.tiny.body()
    report = train("whole")
    scores = vit.evaluate(case.tiny.data, tmp_path / "whole", device="cpu")
    assert flat(scores) == pytest.approx(flat({"split": "test", **report["test"]}))
    saved = vit.load(tmp_path / "whole").state_dict()
    for name, weight in body.state_dict().items():
        assert any(key.endswith(name) and torch.equal(x, weight) for key, x in saved.items()), name

    with pytest.raises(KeyboardInterrupt):
        train("parts", watcher=StopAfter(epochs=1))
    train("parts", resume=True)
    assert_same_weights(tmp_path / "whole", tmp_path / "parts")


@pytest.mark.slow
def test_it_resumes_bit_for_bit(case, tmp_path, no_plots, monkeypatch):
    # The images come through the decoding threads.
    monkeypatch.setattr("vit.data.examples.RESIDENT_BYTES", 0)
    whole = case.train(tmp_path / "whole", **case.tiny.chance)
    out = tmp_path / "parts"
    with pytest.raises(KeyboardInterrupt):
        case.train(out, watcher=StopAfter(epochs=0), **case.tiny.chance)
    with pytest.raises(KeyboardInterrupt):
        vit.train(case.tiny.data, out, resume=True, device="cpu", watcher=StopAfter(epochs=2))
    resumed = vit.train(case.tiny.data, out, resume=True, device="cpu")
    assert_same_weights(tmp_path / "whole", out)
    assert losses(resumed) == losses(whole)


@pytest.mark.slow
def test_it_accumulates_gradients(case, tmp_path, no_plots):
    try:
        report = case.train(tmp_path / "pieces", accumulate=3)
    except ValueError as error:
        assert not case.tiny.independent and "accumulate" in str(error)
        return
    assert all(map(math.isfinite, losses(report)))
    if case.tiny.independent:
        case.train(tmp_path / "whole")
        assert_same_training(tmp_path / "whole", tmp_path / "pieces")


@pytest.mark.slow
def test_it_trains_in_two_processes(case, tmp_path, no_plots, loopback):
    pieces = 2 if case.tiny.independent else 1
    command = [*case.command(tmp_path / "two", accumulate=pieces), "--device", "cpu"]
    done, second = run_as_two_processes(vit_command(command))
    assert (second.returncode, second.stdout) == (done.returncode, ""), second.stderr
    if done.returncode != 0:
        assert not case.tiny.independent and re.search(r"^error: .*processes", done.stderr, re.M), done.stderr
        return

    # Only the first process reports, and the two together count each example once.
    report = json.loads(done.stdout)
    scores = vit.evaluate(case.tiny.data, tmp_path / "two", device="cpu")
    assert flat(scores) == pytest.approx(flat({"split": "test", **report["test"]}))
    if case.tiny.independent:
        case.train(tmp_path / "one")
        assert_same_training(tmp_path / "one", tmp_path / "two")


@pytest.mark.slow
def test_it_runs_on_a_card_in_half_precision(case, card, run_vit, tmp_path, no_plots):
    def note(layer, inputs, output):
        # Before training, one blank example may be run to measure a model, which is no part of the job.
        if isinstance(layer, nn.Linear | nn.Conv2d) and (len(output) > 1 or command[0] != "train"):
            products.add((output.device.type, output.dtype))

    out = tmp_path / "run"
    half = {"Pretend H100": torch.bfloat16, "Pretend T4": torch.float16}[card.name]
    for command in [
        case.command(out, epochs=1),
        ["evaluate", case.tiny.data, "--model", out],
        ["predict", *case.tiny.inputs, "--model", out],
    ]:
        products = set()
        with nn.modules.module.register_module_forward_hook(note):
            result = run_vit(*command)
        assert result.status == 0 and "warning" not in result.err, result.err
        assert products == {("cuda", half)}
