"""Write the tables in docs/benchmarks.md from the stored results: python -m benchmarks.page

Each table stands between `<!-- question -->` and `<!-- end -->`. The text around them is written by hand.
"""

import json
import re

from benchmarks.report import RESULTS
from benchmarks.tables import TABLES
from vit.benchmarking.machine import hardware_name
from vit.benchmarking.tables import markdown_table

PAGE = RESULTS.parents[1] / "docs/benchmarks.md"


def section(question: str) -> str:
    parts = []
    for hardware in ("gpu", "cpu"):
        path = RESULTS / f"{question}-{hardware}.json"
        if not path.exists():
            continue
        results = json.loads(path.read_text(encoding="utf-8"))
        machine, (headings, rows) = results["machine"], TABLES[question](results)
        where = hardware_name(machine)
        if question == "registers":  # The compiler's report is the same on any machine.
            parts = [f"Compiled by Triton {machine['versions']['triton']}."]
        else:
            parts.append(f"{hardware.upper()}: {where}, torch {machine['versions']['torch']}.")
        parts.append(markdown_table(headings, rows))
    return "\n\n".join(parts) or "Not measured."


def updated(page: str) -> str:
    marked = re.compile(r"<!-- ([\w-]+) -->.*?<!-- end -->", re.DOTALL)
    return marked.sub(lambda match: f"<!-- {match[1]} -->\n{section(match[1])}\n<!-- end -->", page)


def rewrite() -> None:
    PAGE.write_text(updated(PAGE.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    rewrite()
