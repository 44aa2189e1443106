"""Run lessons in full and write each one's notebook: python -m vit.course.notebooks [NUMBER ...]"""

import sys
import time
from pathlib import Path

import jupytext
import nbformat
from nbclient import NotebookClient

from vit.course import tutorials_folder
from vit.files import write_text

KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
# As PNGs, the figures with photos in them would make the notebooks much larger.
AS_JPEG = ["--InlineBackend.figure_formats=jpeg"]


def build(script: Path) -> None:
    notebook = jupytext.read(script)
    notebook.metadata = {"kernelspec": KERNEL}
    for number, cell in enumerate(notebook.cells):
        cell.id, cell.metadata = f"cell-{number}", {}  # the same in every build, to keep diffs small
    client = NotebookClient(notebook, record_timing=False, extra_arguments=[*AS_JPEG, "--log-level=ERROR"])
    client.execute(cwd=script.parent)

    for cell in notebook.cells:  # Warnings and progress bars belong to the machine, not to the lesson.
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    write_text(script.with_suffix(".ipynb"), nbformat.writes(notebook) + "\n")


if __name__ == "__main__":
    for script in sorted(tutorials_folder().glob("[0-9][0-9]_*.py")):
        if not sys.argv[1:] or int(script.name[:2]) in map(int, sys.argv[1:]):
            start = time.perf_counter()
            build(script)
            print(f"{script.stem}: {time.perf_counter() - start:.0f} s", flush=True)
