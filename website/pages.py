"""Gather what Sphinx reads: the pages in the navigation, and a page for every file or folder that they link to."""

import os
import shutil
from pathlib import Path

import nbformat

from vit import address
from vit.course.links import linked_paths, relink
from vit.course.notebooks import lesson_scripts
from vit.files import contents

# Each part of the course, under the name of the lesson that opens it.
FIRST_PART = "Build your own ViT"
LATER_PARTS = {
    "fine_tuning": "Use it, and meet its successors",
    "why_slow": "Make it fast",
    "segmentation": "Beyond classification",
}

TASK_PICTURE = "figures/task-"  # A page that shows one is a task's page.
PICTURES = (".svg", ".png", ".jpg", ".gif")
LANGUAGES = {".py": "python", ".json": "json", ".toml": "toml"}
NOT_SEARCHED = "---\nnosearch: true\n---\n"

EXPLORER = "look.html"
EXPLORER_PAGE = f"""\
# The explorer

<a href="{EXPLORER}">Open the explorer</a> to follow one portrait through Google's ViT-B/16.

For a photo of your own, run `vit explain photo.jpg --out look.html`. The [manual](docs/explain.md) has the options.
"""


def navigation(root: Path) -> dict[str, list[Path]]:
    """The pages under each heading of the side bar."""
    part = FIRST_PART
    sections = {"The course": sorted(root.glob("tutorials/*.md"))}
    for script in lesson_scripts(root / "tutorials"):
        part = LATER_PARTS.get(script.stem.partition("_")[2], part)
        sections.setdefault(part, []).append(script.with_suffix(".ipynb"))

    manual = in_readme_order(root, [*sorted(root.glob("docs/*.md")), root / "CHANGELOG.md"])
    tasks = [page for page in manual if TASK_PICTURE in parent_of(page).read_text(encoding="utf-8")]
    sections["Tasks"] = tasks
    sections["Manual"] = [page for page in manual if page not in tasks]
    return sections


def parent_of(page: Path) -> Path:
    """The page that this one gives the details of, as detection-data.md does for detection.md, or else itself."""
    parent = page.with_stem(page.stem.partition("-")[0])
    return parent if parent.exists() else page


def in_readme_order(root: Path, pages: list[Path]) -> list[Path]:
    """In the order of the README's last link to each, with a page's details right after it."""
    links = [root / path for path in linked_paths((root / "README.md").read_text(encoding="utf-8"))]
    place = {page: index for index, page in enumerate(links)}
    return sorted(pages, key=lambda page: (place.get(parent_of(page), len(links)), page != parent_of(page)))


class Pages:
    """Copies files of the repository into `sources` as pages, and follows their links."""

    def __init__(self, root: Path, sources: Path) -> None:
        self.root, self.sources = root, sources
        self.added: set[Path] = set()

    def page_of(self, original: Path) -> Path:
        page = self.sources / original.relative_to(self.root)
        if original in (self.root, self.root / "README.md"):
            return self.sources / "index.md"
        if original.is_dir():
            return page / "index.md"
        if original.suffix in (".md", ".ipynb", *PICTURES):
            return page
        return page.with_name(f"{page.name}.md")

    def add(self, original: Path) -> Path:
        """Write the page of a file or a folder, unless it is written, and say where it is."""
        page = self.page_of(original)
        if page in self.added:
            return page
        self.added.add(page)
        page.parent.mkdir(parents=True, exist_ok=True)
        if original.suffix in PICTURES:
            shutil.copyfile(original, page)
        else:
            page.write_text(self.text_of(original), encoding="utf-8")
        return page

    def text_of(self, original: Path) -> str:
        title = f"# `{original.relative_to(self.root).as_posix()}`"
        if original.is_dir():
            names = [path.name for path in contents(original) if path.name != "__pycache__"]
            listing = "\n".join(f"- [`{name}`]({original.name}/{name})" for name in names)
            return f"{NOT_SEARCHED}{title}\n\n{self.follow_links(listing, original)}\n"
        if original.suffix == ".ipynb":
            return self.lesson(original)

        text = original.read_text(encoding="utf-8")
        if original.suffix == ".md":
            return self.follow_links(text, original)
        fence = "`" * 8  # longer than any in the file
        return f"{NOT_SEARCHED}{title}\n\n{fence}{LANGUAGES.get(original.suffix, 'text')}\n{text}\n{fence}\n"

    def lesson(self, original: Path) -> str:
        """The notebook with its stored outputs. A reader has no use for the set-up cell."""
        notebook = nbformat.read(original, as_version=4)
        notebook.cells = [cell for cell in notebook.cells if "from vit.hosted import" not in cell.source]
        for cell in notebook.cells:
            if cell.cell_type == "markdown":
                cell.source = self.follow_links(relative_again(cell.source), original)
        download = f'<a href="{original.name}" download>Download this lesson</a> to run it as a notebook.'
        notebook.cells.append(nbformat.v4.new_markdown_cell(download))
        return nbformat.writes(notebook)

    def follow_links(self, text: str, original: Path) -> str:
        """Add whatever the text of `original` links to, and point the links at those pages."""

        def to_page(path: str) -> str:
            target = (original.parent / path).resolve()
            if not (target.exists() and target.is_relative_to(self.root)):
                raise ValueError(f"{original} links to {path}, which is not in the repository")
            return Path(os.path.relpath(self.add(target), self.page_of(original).parent)).as_posix()

        return relink(text, to_page)


def relative_again(text: str) -> str:
    """Once the project has an address, a notebook's links lead there. On the site they lead to its own pages."""
    for raw in (False, True):
        if repository := address.file_url("", raw):
            text = text.replace(f"]({repository}", "](../")
    return text


def gather(root: Path, sources: Path) -> None:
    root = root.resolve()
    pages = Pages(root, sources)
    home = pages.add(root / "README.md")
    for figure in root.glob("tutorials/figures/*.svg"):  # An <img> tag may show one, and is not followed.
        pages.add(figure)
    (sources / "explorer.md").write_text(EXPLORER_PAGE, encoding="utf-8")

    with home.open("a", encoding="utf-8") as file:
        for heading, originals in navigation(root).items():
            names = [pages.add(original).relative_to(sources).as_posix() for original in originals]
            if heading == "The course":
                names.append("explorer.md")
            file.write("\n".join(["", "```{toctree}", ":hidden:", f":caption: {heading}", *names, "```", ""]))
