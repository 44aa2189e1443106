"""Do we classify real photos as transformers does, and how long does each command take from start to finish?

FOLDER holds labels.csv, with the columns `file` and `class_index`.
"""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import typer

import vit
from benchmarks.everyday_tables import agreement
from benchmarks.report import ON_GPU, RESULTS, labelled_photos, save
from vit.cli.output import table
from vit.defaults import DEFAULT_CLASSIFIER

OPTIONS = [""]
if not ON_GPU:
    OPTIONS += ["--precision int8", "--precision int8 --merge 13", "--precision int8 --merge 16"]

PIPELINE = f"""
import json, sys, transformers
pipeline = transformers.pipeline("image-classification", sys.argv[1])
print(json.dumps([top[0]["label"] for top in pipeline(sys.argv[2:], batch_size={64 if ON_GPU else 8})]))
"""


def run_python(*arguments: str) -> tuple[Any, float]:
    """The JSON that a new process prints, and the seconds until it has ended."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout), time.perf_counter() - start


def main(folder: Path, model: str = DEFAULT_CLASSIFIER, out: Path = RESULTS) -> None:
    paths, classes = labelled_photos(folder)
    truth = np.array(vit.load(model).labels)[
        classes
    ]  # This also downloads the model, before any clock starts.

    answers = {"transformers' pipeline": run_python("-c", PIPELINE, model, *paths)}
    for options in OPTIONS:
        command = ["-m", "vit", "predict", *paths, "--model", model, "--json", *options.split()]
        records, seconds = run_python(*command)
        labels = [record["predictions"][0]["label"] for record in records]
        answers[f"vit predict {options}".strip()] = labels, seconds

    theirs = np.array(answers["transformers' pipeline"][0])
    rows = {}
    for name, (labels, seconds) in answers.items():
        ours = np.array(labels)
        rows[name] = {
            "top1": np.mean(ours == truth),
            "agreement": np.mean(ours == theirs),
            "seconds": seconds,
        }

    results = {"model": model, "photos": len(paths), "results": rows}
    headings, cells = agreement(results)
    table(headings, list(cells))
    save("agreement", results, out)


if __name__ == "__main__":
    typer.run(main)
