"""Does a folder ten times larger take more than ten times the time, or much more memory?

Runs one epoch of `vit train` on folders of generated photos: small enough to be kept in memory,
and the same again with the streaming that larger folders get. Needs Linux or macOS.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import typer
from PIL import Image

from benchmarks.report import RESULTS, save
from vit.cli.output import table

CHILD = """
import json, resource, sys, vit, vit.data.examples
if sys.argv[3] == "streamed":
    vit.data.examples.RESIDENT_BYTES = 0
seconds = vit.train(sys.argv[1], sys.argv[2], recipe="photos-cpu", epochs=1)["seconds"]
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
print(json.dumps({"setup_seconds": seconds["setup"], "epoch_seconds": seconds["training"], "peak_mb": peak}))
"""


def make_folder(root: Path, count: int) -> None:
    chance = np.random.default_rng(0)
    for index in range(count):
        (root / str(index % 10)).mkdir(parents=True, exist_ok=True)
        blots = Image.fromarray(chance.integers(256, size=(6, 8, 3), dtype=np.uint8))
        blots.resize((160, 120), Image.Resampling.BILINEAR).save(root / f"{index % 10}/{index}.jpg")


def main(images: int = 1500, out: Path = RESULTS) -> None:
    runs: list[dict[str, Any]] = []
    for count in (images, 10 * images):
        with tempfile.TemporaryDirectory() as folder:
            make_folder(data := Path(folder, "data"), count)
            for mode in ("in memory", "streamed"):
                output = subprocess.check_output(
                    [sys.executable, "-c", CHILD, data, Path(folder, mode), mode]
                )
                runs.append({"images": count, "mode": mode, **json.loads(output)})
    table(
        list(runs[0]),
        [[f"{x:.1f}" if isinstance(x, float) else str(x) for x in run.values()] for run in runs],
    )
    save("folder-scaling", {"runs": runs}, out)


if __name__ == "__main__":
    typer.run(main)
