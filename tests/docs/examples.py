"""The code and the commands on a page of the manual."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


class Example(NamedTuple):
    """A block of Python, or one command."""

    text: str
    is_python: bool

    def words(self):
        """A command's own words: without a comment, a redirection, variables or a synopsis's brackets."""
        text = re.sub(r"^(\w+=\S+ )+| > \S+", "", self.text)
        text = re.sub(r"\[(--[^]]*)\]", r"\1", text)
        return shlex.split(text, comments=True)


def examples(page):
    """In the page's order, since a later one may use what an earlier one made."""
    found = []
    for block in MarkdownIt().parse(page.read_text(encoding="utf-8")):
        if block.type not in ("fence", "code_block") or block.info == "text":
            continue
        if block.info == "python":
            found.append(Example(block.content, is_python=True))
        else:
            lines = block.content.replace("\\\n", "").splitlines()
            found += [Example(line, is_python=False) for line in lines if line.strip()]
    return found
