"""Every command that runs a model, on each pretend card. A new command or mode adds a line to CASES."""

import inspect
import json
from pathlib import Path

import pytest
import torch
from torch import nn

import vit
from tests.helpers import small_vit
from tests.pretend import pretend_card
from vit.cli import app
from vit.explain import METHODS

SMALL = "--epochs 1 --set dim=16 --set depth=1 --set heads=1"
TABLE = "{table} --images {photos} --label-column diagnosis"
FIELDS = f"{TABLE} --group-column patient_id --feature-columns age,region --model {{backbone}} --epochs 1"

# Each case is a list of commands. The last is the one under test, and any before it make its inputs.
CASES = {
    "train": [f"train {{data}} --out run {SMALL}"],
    "resume": [f"train {{data}} --out run {SMALL}", "train {data} --out run --resume --epochs 2"],
    "distil": [f"train {{data}} --out run {SMALL} --teacher {{model}}"],
    "fine-tune": ["train {data} --out run --model {model} --epochs 1"],
    "freeze": ["train {data} --out run --model {model} --epochs 1 --freeze"],
    "evaluate": ["evaluate {data} --model {model}"],
    "predict": ["predict {data}/red --model {model}"],
    "embed": ["embed {data}/red --model {model} --out red.npz"],
    "similar": ["similar {data}/red/0.png {data}/blue --model {model}"],
    "explain": ["explain {data}/red/0.png --model {model} --out look.html --precision auto"],
    "prune": ["prune {data} --model {model} --out smaller --share 0.5"],
    "crossval": [f"crossval {FIELDS} --out study --folds 2 --freeze --fusion mat"],
    "audit": ["audit {data} --model {model}"],
    "fusion": [f"train {FIELDS} --out run --fusion metablock"],
}
SLOW_CASES = {
    "crossval, fine-tuned": [f"crossval {FIELDS} --out study --folds 2 --set patience=1"],
    "fusion, frozen": [f"train {FIELDS} --out run --freeze"],
    **{
        f"explain {method}": [
            f"explain {{data}}/red/0.png --model {{model}} --out look.png --method {method} --precision auto"
        ]
        for method in METHODS
    },
}
ALL_CASES = CASES | SLOW_CASES
EACH_CASE = [*CASES, *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW_CASES)]
TESTED_WITH_THE_BENCHMARKS = {"bench", "demo"}  # in tests/bench/
RUN_ONLY_ON_THE_CPU = {"export"}  # tests/exporting/ gives it a model that is on a card.
RUN_NO_MODEL_OF_THE_USERS = {"shapes", "course", "check"}
HALF = {"Pretend H100": torch.bfloat16, "Pretend T4": torch.float16}


@pytest.fixture
def run_case(run_vit, class_folders, stand_in, tmp_path, monkeypatch):
    """Runs a case with more options. The result also has `products`: each Linear layer's (device, dtype)."""
    model = small_vit(patch_size=8, depth=1, num_classes=3)
    model.labels = ["blue", "green", "red"]
    vit.save(model, tmp_path / "model")
    paths = {
        "data": class_folders(count=8),
        "model": tmp_path / "model",
        "table": stand_in,
        "photos": stand_in.parent / "images",
        "backbone": stand_in.parent / "backbone",
    }
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("vit.tasks.classify.pruning.MOST_IMAGES", 16)

    def run(name, *options):
        def note(layer, inputs, output):
            # A model that is fused or frozen is first tried on one image, which is no part of the job.
            is_tried_first = "--feature-columns" in last or "--freeze" in last
            if isinstance(layer, nn.Linear) and not (is_tried_first and len(output) == 1):
                products.append((output.device.type, output.dtype))

        *earlier, last = ([word.format(**paths) for word in command.split()] for command in ALL_CASES[name])
        for command in earlier:
            assert run_vit(*command, *options).status == 0
        products = []
        with nn.modules.module.register_module_forward_hook(note):
            result = run_vit(*last, *options)
        result.products = products
        return result

    return run


def test_every_command_that_runs_a_model_has_the_options_and_a_case():
    covered = {commands[-1].split()[0] for commands in CASES.values()}
    for command in app.registered_commands:
        name, options = command.callback.__name__, inspect.signature(command.callback).parameters
        if name in RUN_NO_MODEL_OF_THE_USERS | RUN_ONLY_ON_THE_CPU:
            assert "device" not in options
            continue
        assert {"device", "precision"} <= options.keys(), f"vit {name} lacks an option"
        assert name in covered | TESTED_WITH_THE_BENCHMARKS, f"add a case for vit {name} to CASES"


@pytest.mark.parametrize("name", EACH_CASE)
@pytest.mark.slow
def test_the_card_is_used_in_its_half_precision(name, card, run_case, request):
    if name not in SLOW_CASES:
        request.getfixturevalue("no_plots")
    run = run_case(name)
    assert run.status == 0 and "warning" not in run.err, run.err
    dtypes = [HALF[card.name], torch.float32] if name == "prune" else [HALF[card.name]]  # Its fit is in fp32.
    assert set(run.products) == {("cuda", dtype) for dtype in dtypes}


@pytest.mark.parametrize("name", ["train", "evaluate", pytest.param("crossval", marks=pytest.mark.slow)])
def test_streaming(name, card, run_case, no_plots, monkeypatch):
    monkeypatch.setattr("vit.data.examples.RESIDENT_BYTES", 0)
    run = run_case(name)
    assert run.status == 0 and ("cuda", HALF[card.name]) in run.products, run.err


@pytest.mark.slow
@pytest.mark.triton
@pytest.mark.parametrize("name", [name for name in CASES if name not in ("crossval", "explain")])
def test_an_h100_runs_our_kernel(name, run_case):
    """Left out: crossval takes a minute, and explain needs the weights, so it runs the written-out attention."""
    with pretend_card("H100") as card:
        run = run_case(name)
    assert run.status == 0 and card.launches["one_tile.forward"], run.err


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    "options, expected",
    [("--device cpu", ("cpu", torch.float32)), ("--precision fp32", ("cuda", torch.float32))],
)
def test_the_options_are_obeyed(name, options, expected, run_case, no_plots):
    with pretend_card("H100", interpret=False):
        run = run_case(name, *options.split())
    assert run.status == 0 and set(run.products) == {expected}, run.err


@pytest.mark.parametrize("name", ["train", "evaluate", "predict", "explain", "prune", "crossval"])
class TestOneLine:
    @pytest.mark.parametrize("option", ["--device", "--precision"])
    def test_for_a_bad_name(self, name, option, run_case):
        run = run_case(name, option, "best")
        assert run.status == 1 and len(run.err.splitlines()) == 1 and "'best'" in run.err

    def test_for_a_full_card(self, name, run_case):
        with pretend_card(free_memory=1000):
            run = run_case(name)
        # A table is read before the card is used, and a line says how its rows are grouped.
        lines = [line for line in run.err.splitlines() if not line.startswith("The rows are grouped by")]
        assert run.status == 1 and len(lines) == 1 and "out of memory" in run.err
        assert ("--set accumulate" in run.err) == (name in ("train", "crossval"))


@pytest.mark.triton
@pytest.mark.parametrize(
    "kind, changes, lines, device",
    [
        ("T4", {}, ["Our kernel cannot run: it needs an Ampere", "sized for an H100"], "cuda"),
        ("H100", {"has_compiler": False}, ["gcc python3-dev"], "cuda"),
        ("T4", {"capability": (6, 1)}, ["no code for"], "cpu"),
    ],
)
def test_training_says_what_is_in_the_way_and_goes_on(kind, changes, lines, device, run_case, no_plots):
    with pretend_card(kind, **changes):
        run = run_case("train")
    assert run.status == 0 and f" on {device} in " in run.err
    assert all(line in run.err for line in lines)
    assert len(run.err.splitlines()) == len(lines) + 2  # with the recipe and the epoch


def test_precision_is_a_setting_of_the_recipe_too(run_case, run_vit, no_plots):
    assert "in bfloat16" in run_case("train", "--set", "precision=bf16").err
    assert json.loads(Path("run/run.json").read_text())["recipe"]["precision"] == "bf16"
    assert "in bfloat16" in run_vit("train", "data", "--out", "run", "--resume").err


def test_a_run_may_go_on_in_another_precision(run_case, run_vit, no_plots):
    with pretend_card("T4"):
        assert "in float16" in run_case("train").err
        for epochs, precision in [(2, "fp32"), (3, "fp16")]:
            run = run_vit(
                "train", "data", "--out", "run", "--resume", "--epochs", epochs, "--precision", precision
            )
            assert run.status == 0 and f"epoch {epochs}/{epochs}" in run.err
            assert json.loads(Path("run/run.json").read_text())["recipe"]["precision"] == precision
