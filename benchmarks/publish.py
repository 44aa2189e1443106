"""From a run's progress to its report, the stored results and the docs: python -m benchmarks.publish FOLDER

This needs no GPU, so a run on another machine has only its progress.json to bring home.
"""

from collections.abc import Container
from pathlib import Path

import typer

from benchmarks import (
    attention,
    depthwise,
    lengths,
    page,
    segformer,
    sweep,
    tables,
    targets,
    tiles,
    whole_model,
)
from benchmarks.progress import Progress, read_progress
from benchmarks.report import RESULTS, plain_errors, result_path
from vit.benchmarking.machine import hardware_name
from vit.benchmarking.tables import Section, markdown_section
from vit.files import write_text

WRITERS = {
    "attention": attention.write,
    "depthwise": depthwise.write,
    "whole-model": whole_model.write,
    "sweep": sweep.write,
    "segformer": segformer.write,
}


def report(progress: Progress) -> str:
    """What a run has settled, in Markdown."""
    versions = progress.machine["versions"]
    parts = [f"{hardware_name(progress.machine)}, torch {versions['torch']}, Triton {versions['triton']}."]
    parts += [f"Tests: {row['summary']}." for row in progress.rows_of("tests")]

    shapes = attention.by_shape(progress.rows_of("attention"))
    if shapes:
        headings, rows = tables.attention({"results": shapes})
        title = "Attention: µs, forward / forward + backward"
        parts.append(markdown_section(Section(title, headings, list(rows), [])))
    if progress.machine["gpu"]:
        models = whole_model.with_profiles(progress.rows_of("whole-model"))
        parts.append(markdown_section(targets.section(shapes, progress.rows_of("depthwise"), models)))

    code = []
    if searched := progress.rows_of("tiles", "wide-tiles"):
        parts.append(markdown_section(tiles.section(searched)))
        code += tiles.as_code(searched)
    if compared := progress.rows_of("lengths"):
        parts.append(markdown_section(lengths.section(compared)))
        code += lengths.as_code(compared)
    if code:
        parts.append("**For kernels/vit_kernels/fused/tuning.py**")
        parts.append("\n".join(["```python", *code, "```"]))
        parts.append("After pasting, follow the steps for tuning in docs/bench.md.")

    failures = [
        f"- {stage}: {case}: {cause.splitlines()[-1]}"
        for stage, causes in progress.failures.items()
        for case, cause in causes.items()
    ]
    if failures:
        parts += ["**Failed** (progress.json has the whole messages)", "\n".join(failures)]
    return "\n\n".join(parts) + "\n"


def publish(progress: Progress, results: Path = RESULTS, leave_out: Container[str] = ()) -> None:
    """Write each benchmark's JSON and plot. The docs follow the project's own folder of results."""
    for stage, write in WRITERS.items():
        if stage not in leave_out and (rows := progress.rows_of(stage)):
            write(rows, results, progress.machine)
    if progress.machine["gpu"]:
        write_text(result_path("report", results, progress.machine).with_suffix(".md"), report(progress))
    if results == RESULTS:
        page.rewrite()
        print(f"The tables in {page.PAGE} now show the stored results.")


def main(folder: Path) -> None:
    """FOLDER holds the progress.json of `make gpu` or `make bench`."""
    with plain_errors():
        publish(read_progress(folder))


if __name__ == "__main__":
    typer.run(main)
