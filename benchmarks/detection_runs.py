"""What the benchmarks of detection keep of a run."""

from collections.abc import Sequence

from benchmarks.runs import Row, timed_training


def train(data: str, options: Sequence[str], threads: int) -> Row:
    """A detector's run."""
    times, report, plan = timed_training(data, options, threads)
    return {
        **times,
        "canvas": plan["recipe"]["architecture"]["image_size"],
        "validation_map50": [epoch["validation_map50"] for epoch in report["history"]],
        **kept_scores(report["test"]),
    }


def kept_scores(scores: Row) -> Row:
    classes = {name: {"map50": own["map50"], "map": own["map"]} for name, own in scores["classes"].items()}
    return {"map50": scores["map50"], "map": scores["map"], "classes": classes}
