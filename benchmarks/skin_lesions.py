"""Does a table help the images, and how much does a leaky protocol add? `vit crossval` on PAD-UFES-20."""

import tempfile
import time
from pathlib import Path
from statistics import mean
from typing import Any

import typer

import vit
from benchmarks.report import RESULTS, save
from vit.cli.output import say
from vit.defaults import DEFAULT_BACKBONE

SMALL = "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k"
app = typer.Typer(add_completion=False)


def study(table: Path, images: Path, runs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """`vit.crossval` for each set of options. The first computes any frozen features, and the others reuse them."""
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for index, options in enumerate(runs):
            start = time.perf_counter()
            report = vit.crossval(
                table, f"{folder}/{index}", images=images, preset="pad-ufes-20", cache=folder, **options
            )
            scores = {
                row["method"]: {name: row[name] for name in ("balanced_accuracy", "auc")} for row in report
            }
            results.append(options | {"seconds": time.perf_counter() - start, "methods": scores})
            means = (
                f"{method} {mean(own['balanced_accuracy']['folds']):.3f}" for method, own in scores.items()
            )
            say(f"{options}, {results[-1]['seconds']:.0f} s: {', '.join(means)}")
    return results


@app.command()
def frozen(
    table: Path, images: Path, model: str = DEFAULT_BACKBONE, seeds: int = 3, out: Path = RESULTS
) -> None:
    runs = [
        {"model": model, "freeze": True, "protocol": protocol, "seed": seed}
        for protocol in ("grouped", "paper")
        for seed in range(seeds)
    ]
    save("skin-frozen", {"runs": study(table, images, runs)}, out)


@app.command()
def finetune(table: Path, images: Path, model: str = SMALL, size: int = 112, out: Path = RESULTS) -> None:
    runs = [
        {"model": model, "freeze": freeze, "image_size": size, "fusions": ["concat"]}
        for freeze in (True, False)
    ]
    save("skin-finetune", {"runs": study(table, images, runs)}, out)


if __name__ == "__main__":
    app()
