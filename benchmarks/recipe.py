"""What does a named recipe reach? Test accuracy after the last epoch, for several seeds."""

import statistics
import tempfile
from pathlib import Path

import typer

import vit
from benchmarks.report import RESULTS, save
from vit.cli.output import say, watching


def main(data: str, recipe: str, seeds: int = 3, out: Path = RESULTS) -> None:
    runs = []
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as folder, watching() as watcher:
            report = vit.train(data, folder, recipe=recipe, seed=seed, keep_best=False, watcher=watcher)
        scores = report.get("test", report["validation"])
        runs.append({"seed": seed, "accuracy": scores["accuracy"], "seconds": report["seconds"]})
        say(f"seed {seed}: {scores['accuracy']:.2%}, seconds {report['seconds']}")

    accuracies = [run["accuracy"] for run in runs]
    summary = {
        "mean": statistics.mean(accuracies),
        "std": statistics.stdev(accuracies) if seeds > 1 else None,
    }
    facts = {"data": Path(data).name, "recipe": recipe, "parameters": report["parameters"]}
    facts["epochs"] = len(report["history"])
    save(
        f"recipe-{recipe.replace('-cpu', '').replace('-gpu', '')}",
        facts | {"accuracy": summary, "runs": runs},
        out,
    )


if __name__ == "__main__":
    typer.run(main)
