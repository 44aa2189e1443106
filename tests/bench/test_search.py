"""The search over tiles and lengths, and the verdicts on the targets. The times here are made up."""

from math import inf

import pytest
import torch

from benchmarks import lengths, targets, tiles
from vit.benchmarking.measuring import KERNEL, REFERENCE
from vit.benchmarking.workload import PASSES, Shape, random_inputs
from vit_kernels.accuracy import output_and_gradients
from vit_kernels.fused import tuning
from vit_kernels.fused.tuning import Plan, Tiles

ENTRY = next(iter(tuning.ONLINE_PLANS))
TODAY = tuning.ONLINE_PLANS[ENTRY]
OTHER = Tiles(queries=128, keys=16, warps=8, stages=4)


@pytest.fixture
def launched(monkeypatch):
    """A function that takes a training step, and returns each launch's tiles instead of running it."""
    from vit_kernels.fused import replay

    def note(kernel, programs, device, *arguments, **constants):
        named = dict(zip(kernel.arg_names, arguments)) | constants
        sizes = named["QUERY_TILE"], named["KEY_TILE"], named["num_warps"], named["num_stages"]
        launches.append(sizes)

    def step(tokens):
        launches.clear()
        qkv, grad_out = random_inputs(Shape(1, tokens, 1, 64), torch.bfloat16, torch.device("cpu"))
        output_and_gradients(KERNEL, [qkv], grad_out)
        return list(launches)

    launches = []
    monkeypatch.setattr(replay, "run_kernel", note)
    return step


@pytest.mark.triton
def test_the_launches_use_the_candidate_and_afterwards_the_table_again(launched):
    before = launched(197), launched(50)
    plan = TODAY._replace(
        forward=OTHER, query_gradient=OTHER._replace(keys=32), key_value_gradient=OTHER._replace(stages=1)
    )
    with tiles.forcing(plan, warps=None):
        assert launched(197) == [(128, 16, 8, 4), (128, 32, 8, 4), (128, 16, 8, 1)]
        assert launched(50) == before[1]
    with tiles.forcing(None, warps=2):
        assert [warps for _, _, warps, _ in launched(50)] == [2, 2]
        assert launched(197) == before[0]
    assert (launched(197), launched(50)) == before


@pytest.mark.triton
def test_a_wrong_candidate_or_one_that_does_not_fit_is_not_timed(monkeypatch):
    from triton import OutOfResources

    def too_large(qkv):
        raise OutOfResources(300_000, 232_448, "shared memory")

    for kernel, note in [(lambda qkv: 1.1 * REFERENCE(qkv), "above the bound"), (too_large, "shared memory")]:
        monkeypatch.setattr(tiles, "KERNEL", kernel)
        row = tiles.try_candidate({}, [Shape(1, 9, 1, 16)], ["forward"], TODAY, None)
        assert note in row["note"] and "us" not in row


def test_the_search_covers_every_half_precision_entry_and_always_times_todays_tiles(monkeypatch):
    monkeypatch.setattr(tiles, "NATIVE", True)
    monkeypatch.setattr(tiles, "DTYPE", torch.bfloat16)
    cases = tiles.cases(wide=False) + tiles.cases(wide=True)
    assert len({case.name for case in cases}) == len(cases)
    facts = [case.run.args[0] for case in cases]
    todays = [(row["entry"], row["kernel"]) for row in facts if row["today"] and row["kernel"] != "both"]
    entries = [str(entry) for entry in tuning.ONLINE_PLANS if entry[0] == 2]
    assert sorted(todays) == sorted((entry, kernel) for entry in entries for kernel in tiles.TIMED_BY)


def timed(candidate, us, entry=ENTRY, kernel="forward"):
    row = {"entry": str(entry), "kernel": kernel, "tiles": candidate._asdict()}
    return (
        row | {"today": candidate == TODAY.forward} | ({"us": {"forward": us}} if us else {"note": "wrong"})
    )


@pytest.mark.parametrize("us, winner", [(90, OTHER), (99.5, TODAY.forward), (None, TODAY.forward)])
def test_the_printed_table_is_code_with_the_winner_in_it(us, winner):
    rows = [timed(TODAY.forward, 100), timed(OTHER, us)]
    names = {"Plan": Plan, "Tiles": Tiles, "inf": inf}
    exec("\n".join(tiles.as_code(rows)), names)
    assert names["ONLINE_PLANS"] == tuning.ONLINE_PLANS | {ENTRY: TODAY._replace(forward=winner)}
    assert bool(tiles.section(rows).notes) == (us is None)


def test_the_lengths_are_compared_with_the_best_tiles():
    one_tile = timed(OTHER._replace(warps=2), 1, entry="one tile of 64", kernel="both")
    rows = [timed(TODAY.forward, 100), timed(OTHER, 90), one_tile]
    with pytest.MonkeyPatch.context() as patches:
        patches.setattr(tiles, "DTYPE", torch.bfloat16)
        assert tiles.best_choice(rows, 197, ENTRY[1]) == (TODAY._replace(forward=OTHER), None)
        assert tiles.best_choice(rows, 50, 64)[1] == 2
    assert f"ONE_TILE_WARPS = {tuning.ONE_TILE_WARPS | {64: 2}}" in tiles.as_code(rows)


def test_sdpa_gets_the_lengths_from_each_that_it_wins_up_to_the_next():
    kernel = {50: (90, 90), 65: (110, 90), 101: (110, 102), 197: (110, 110), 4097: (90, 110)}  # no 129
    rows = [
        {"tokens": tokens, "triton": dict(zip(PASSES, times)), "sdpa": dict.fromkeys(PASSES, 100)}
        for tokens, times in reversed(kernel.items())
    ]
    names = {}
    exec(*lengths.as_code(rows), names)
    assert names["SDPA_IS_FASTER"] == {
        "inference": [range(65, 129), range(197, 257)],
        "training": [range(197, 257), range(4097, 2**31)],
    }


def attention_result(tokens, times, floor=(26, 72)):
    contenders = {
        name: {which: {"us": us} for which, us in zip(PASSES, pair)} for name, pair in times.items()
    }
    return {"shape": [8, tokens, 12, 64], "floor_us": dict(zip(PASSES, floor)), "contenders": contenders}


@pytest.mark.parametrize(
    "tokens, kernel, verdicts",
    [
        (64, (28, 80), ["met", "met"]),
        (64, (29, 81), ["missed", "missed"]),
        (257, (76, 93), ["met", "missed"]),
        (258, (90, 141), ["met", "met"]),
        (258, (91, 142), ["missed", "missed"]),
    ],
)
def test_attention_is_judged_against_the_fastest_packed_peer_of_each_pass(tokens, kernel, verdicts):
    peers = {"sdpa cudnn": (100, 500), "sdpa flash, compiled": (120, 184), "sdpa flash, unpacked": (1, 1)}
    rows = targets.section([attention_result(tokens, peers | {"triton": kernel})], [], []).rows
    assert [row[-1] for row in rows] == [*verdicts, "not measured", "not measured"]


def test_a_target_is_not_called_met_before_the_peers_are_in():
    alone = attention_result(197, {"triton": (1, 1)})
    eager = attention_result(197, {"triton": (1, 1), "sdpa default": (9, 9)})
    assert targets.section([alone], [], []).rows[0][-1] == "not measured"
    assert targets.section([eager], [], []).rows[0][-1].startswith("met so far")


def test_the_other_targets():
    times = {"eager": (500, 1400), "compiled": (300, 900), "triton": (100, 230)}
    depthwise = {"shape": [1, 7, 8]} | {name: dict(zip(PASSES, pair)) for name, pair in times.items()}
    ms = {"ours": 10, "timm": 20, "timm, compiled": 12.6}
    models = [{"work": work, "size": 112, "batch": 8, "ms": ms} for work in ("inference", "training step")]
    rows = targets.section([], [depthwise], models).rows
    assert [row[-1] for row in rows] == ["not measured", "met", "missed", "missed", "met"]
