"""Write the tables in docs/benchmarks.md from the stored results: python -m benchmarks.page

Each table stands between `<!-- question -->` and `<!-- end -->`. The text around them is written by hand.
"""

import json
import re

from benchmarks.report import RESULTS
from benchmarks.tables import TABLES

PAGE = RESULTS.parents[1] / "docs/benchmarks.md"


def section(question: str) -> str:
    parts = []
    for hardware in ("gpu", "cpu"):
        path = RESULTS / f"{question}-{hardware}.json"
        if not path.exists():
            parts.append(f"{hardware.upper()}: not measured.")
            continue
        results = json.loads(path.read_text(encoding="utf-8"))
        machine, (headings, rows) = results["machine"], TABLES[question](results)
        where = machine["gpu"] or f"{machine['cores']} cores of an {machine['cpu']}"
        if question == "registers":  # The compiler's report is the same on any machine.
            parts = [f"For sm_{results['arch']}, by Triton {machine['versions']['triton']}."]
        else:
            parts.append(f"{hardware.upper()}: {where}, torch {machine['versions']['torch']}.")
        lines = [headings, ["---"] * len(headings), *rows]
        parts.append("\n".join(f"| {' | '.join(map(str, line))} |" for line in lines))
    return "\n\n".join(parts)


def updated(page: str) -> str:
    marked = re.compile(r"<!-- ([\w-]+) -->.*?<!-- end -->", re.DOTALL)
    return marked.sub(lambda match: f"<!-- {match[1]} -->\n{section(match[1])}\n<!-- end -->", page)


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
