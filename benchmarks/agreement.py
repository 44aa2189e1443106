"""Do we classify real photos as transformers does, and how long does each take from files to labels?

FOLDER holds labels.csv, with the columns `file` and `class_index`.
"""

import time
from pathlib import Path

import transformers
import typer

import vit
from benchmarks.report import DEVICE, RESULTS, labelled_photos, save
from vit.cli.output import say, table
from vit.defaults import DEFAULT_CLASSIFIER


def main(folder: Path, model: str = DEFAULT_CLASSIFIER, out: Path = RESULTS) -> None:
    paths, classes = labelled_photos(folder)

    start = time.perf_counter()
    ours = vit.load(model).to(DEVICE)
    our_best = [result.predictions[0] for result in vit.predict(ours, paths)]
    middle = time.perf_counter()
    pipeline = transformers.pipeline("image-classification", model, device=DEVICE)
    batch_size = 64 if DEVICE.type == "cuda" else 8
    their_best = [(top[0]["label"], top[0]["score"]) for top in pipeline(paths, batch_size=batch_size)]
    seconds = {"ours": middle - start, "transformers": time.perf_counter() - middle}

    truth = [ours.labels[index] for index in classes]
    answers: dict[str, list] = {"ours": our_best, "transformers": their_best}
    top1 = {
        name: sum(label == right for (label, _), right in zip(best, truth)) / len(paths)
        for name, best in answers.items()
    }
    agreement = sum(a[0] == b[0] for a, b in zip(our_best, their_best)) / len(paths)
    gap = max(abs(a[1] - b[1]) for a, b in zip(our_best, their_best))

    table(["", "top-1", "seconds"], [[name, f"{top1[name]:.1%}", f"{seconds[name]:.1f}"] for name in top1])
    say(
        f"Same label for {agreement:.1%} of {len(paths)} photos; its probability differs by {gap:.1e} at most."
    )
    results = {"top1": top1, "agreement": agreement, "largest_probability_gap": gap, "seconds": seconds}
    save("agreement", {"model": model, "photos": len(paths), **results}, out)


if __name__ == "__main__":
    typer.run(main)
