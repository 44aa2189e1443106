"""`vit bench` and `vit.bench`, on the CPU and on pretend cards. No test looks at a time."""

import inspect
import json
from pathlib import Path

import pytest
import torch
from PIL import Image

import vit
from tests.pretend import pretend_card
from vit.benchmarking import floor, measuring, tables, workload
from vit.benchmarking.workload import PASSES, Shape, choose_shape
from vit.cli import bench as command

SMALL = {"tokens": 20, "heads": 2, "dim": 16, "out": None}
SMALL_OPTIONS = ["--tokens", 20, "--heads", 2, "--dim", 16]
CUDA = torch.device("cuda")
TOKENS_IN_A_BATCH = workload.TOKENS_IN_A_BATCH


@pytest.fixture(autouse=True)
def forget_the_card():
    floor.measure_limits.cache_clear()
    yield
    floor.measure_limits.cache_clear()


def timed(report):
    return [name for name, row in report["results"][0]["contenders"].items() if "forward" in row]


@pytest.mark.triton
def test_a_laptop_counts_the_kernel_and_never_times_it(run_vit):
    run = run_vit("bench", *SMALL_OPTIONS, "--device", "cpu", "--json")
    report = run.json()
    (result,) = report["results"]
    assert run.status == 0 and "Measuring batch 2, 20 tokens" in run.err
    assert timed(report) == ["reference", "sdpa"] and result["floor_us"] is None
    assert all(row["correct"] for row in result["contenders"].values())
    assert result["bytes"]["triton"] == result["bytes"]["floor"] and "sdpa" not in result["bytes"]
    assert result["contenders"]["sdpa"]["peak_bytes"] >= 4 * Shape(*result["shape"]).elements * 4
    assert Image.open("vit-bench.png").width > 1000


@pytest.mark.triton
def test_the_tables_fit_80_columns_and_say_what_is_only_counted(capsys, monkeypatch):
    report = vit.bench(**SMALL | {"tokens": [20, 130], "heads": 1}, device="cpu")
    monkeypatch.setenv("COLUMNS", "80")
    command.print_report(report)
    shown = capsys.readouterr().out
    assert max(map(len, shown.splitlines())) <= 80 and "triton, less reloads" in shown
    markdown = tables.as_markdown(report)
    assert "| batch × tokens | path | forward | forward + backward |\n| --- |" in markdown
    assert "| 2 × 20 | triton | 0.0051 (1.0×) | 0.014 (1.0×) |" in markdown
    assert all(words in markdown for words in ("counts, not times", "L2 cache", "cannot be counted"))


@pytest.mark.parametrize("precision, dtype, size", [("auto", "bfloat16", 2), ("fp32", "float32", 4)])
def test_a_laptop_counts_in_the_precision_that_a_card_would_use(precision, dtype, size):
    (result,) = vit.bench(**SMALL, device="cpu", precision=precision)["results"]
    assert result["counted_in"] == dtype
    assert result["bytes"]["floor"]["forward"]["stored"] == Shape(*result["shape"]).elements * size


@pytest.mark.triton
def test_an_h100_times_all_three_in_bf16():
    with pretend_card("H100") as card:
        report = vit.bench(**SMALL)
    assert timed(report) == ["reference", "sdpa", "triton"] and card.launches["one_tile.backward"]
    assert report["dtype"] == "bfloat16" and report["limits"]["source"].startswith("measured")
    assert report["results"][0]["contenders"]["triton"]["peak_bytes"] > 0
    assert "| 2 × 20 | floor |" in tables.as_markdown(report).partition("Counted")[0]


@pytest.mark.triton
def test_a_t4_times_what_runs_there_in_fp16():
    with pretend_card("T4") as card:
        report = vit.bench(**SMALL)
    kernel = report["results"][0]["contenders"]["triton"]
    assert timed(report) == ["reference", "sdpa"] and report["dtype"] == "float16" and not card.launches
    assert kernel["correct"] and "sm_75" in kernel["note"] and "triton" in report["results"][0]["bytes"]


@pytest.mark.parametrize(
    "shape, floors", [(Shape(256, 50, 12, 64), [26, 72]), (Shape(8, 1370, 12, 64), [58, 202])]
)
def test_an_h100s_floor_is_its_bytes_when_short_and_its_products_when_long(shape, floors):
    with pretend_card("H100", name="NVIDIA H100 80GB HBM3"):
        found = floor.floor_us(shape, torch.bfloat16, CUDA)
    assert [round(found[which]) for which in PASSES] == floors


def test_another_card_is_measured_with_a_copy_and_a_product(monkeypatch):
    monkeypatch.setattr(floor, "wall_seconds", lambda call, device: 0.5)
    with pretend_card("H100", name="NVIDIA H100 PCIe"):
        limits = floor.card_limits(CUDA, torch.bfloat16)
        assert floor.card_limits(torch.device("cuda:0"), torch.bfloat16) is limits
    assert limits[:2] == (2 * 1024 / 0.5, 2 * 16**3 / 0.5)


@pytest.mark.parametrize("gib, batches", [(80, [256, 128, 16]), (4, [256, 64, 2])])
def test_the_default_batch_follows_the_cards_memory(monkeypatch, gib, batches):
    monkeypatch.setattr(workload, "TOKENS_IN_A_BATCH", TOKENS_IN_A_BATCH)
    with pretend_card("H100", total_memory=gib * 2**30):
        assert [choose_shape(tokens, None, 12, 64, CUDA).batch for tokens in (50, 197, 1370)] == batches


@pytest.mark.parametrize(
    "options, complaint",
    [
        ("--tokens 0", "tokens must be a whole number, 1 or more"),
        ("--tokens 50,", "--tokens must look like"),
        ("--batch 0", "batch must be"),
        ("--heads -1", "heads must be"),
        ("--dim 257", "head dims up to 256"),
        ("--tokens 50,100000", "choose fewer tokens"),
        (f"--batch {10**400}", "a smaller batch"),
        ("--device tpu", "unknown device"),
        ("--precision int4", "unknown precision"),
        ("--out nowhere/plot.png", "no folder nowhere"),
        ("--out plot.pdf", ".png"),
        ("--json --markdown", "choose one"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_options_are_refused_before_any_work(run_vit, options, complaint):
    run = run_vit("bench", *options.split())
    assert run.status == 1 and not run.out
    assert complaint in run.err and len(run.err.splitlines()) == 1


def test_a_full_card_gets_one_line(run_vit):
    with pretend_card("T4", free_memory=10_000):
        run = run_vit("bench", *SMALL_OPTIONS)
    assert run.status == 1 and "ran out of memory" in run.err.splitlines()[-1]


@pytest.mark.triton
def test_a_wrong_kernel_is_shown_and_fails_the_command(run_vit, monkeypatch):
    monkeypatch.setattr(measuring, "KERNEL", lambda qkv: 1.1 * measuring.REFERENCE(qkv))
    run = run_vit("bench", *SMALL_OPTIONS, "--markdown")
    assert run.status == 1 and "| WRONG |" in run.out and "above its bound" in run.err


def test_a_length_too_long_for_the_interpreter_is_still_timed(monkeypatch):
    monkeypatch.setattr(measuring, "MOST_INTERPRETED_TOKENS", 19)
    report = vit.bench(**SMALL, device="cpu")
    assert timed(report) == ["reference", "sdpa"] and "triton" not in report["results"][0]["bytes"]


def test_the_function_has_the_commands_defaults():
    function, options = (inspect.signature(each).parameters for each in (vit.bench, command.bench))
    for name in ("batch", "heads", "dim", "device", "precision"):
        assert function[name].default == options[name].default
    assert ",".join(map(str, function["tokens"].default)) == options["tokens"].default
    assert Path(function["out"].default) == options["out"].default


@pytest.mark.slow
def test_without_triton_the_reference_is_counted_beside_the_floor(run_python):
    code = "import json, vit; print(json.dumps(vit.bench(20, 2, device='cpu')))"
    report = json.loads(run_python(code, without=["triton", "benchmarks"]))
    assert list(report["results"][0]["bytes"]) == ["reference", "floor"]
    assert "Triton is not installed" in tables.as_markdown(report) and Path("vit-bench.png").exists()


@pytest.mark.slow
@pytest.mark.triton
@pytest.mark.parametrize(
    "kind, dtype, kernel_is_timed", [("H100", "bfloat16", True), ("T4", "float16", False)]
)
def test_the_demo_on_a_card(run_vit, model_folder, kind, dtype, kernel_is_timed):
    with pretend_card(kind):
        run = run_vit("demo", "--model", model_folder, "--json")
    report = run.json()
    assert run.status == 0 and len(report["prediction"]["predictions"]) == 3
    assert report["kernel"]["timed"] == f"batch 1, {dtype}, cuda"
    assert ("triton" in report["kernel"]["seconds"]) == kernel_is_timed
