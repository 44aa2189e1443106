"""Build the site in build/site and check its links: python -m website"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from sphinx.cmd.build import build_main

import vit
from vit.course.notebooks import lesson_scripts
from vit.data.images import sample_photo
from vit.defaults import DEFAULT_CLASSIFIER
from website.checking import broken_links
from website.pages import EXPLORER, gather

ROOT = Path(__file__).parents[1]
SITE = ROOT / "build/site"


def write_pages(root: Path, site: Path) -> None:
    """Everything but the explorer. Whatever Sphinx warns of, such as a formula that it cannot draw, is an error."""
    with TemporaryDirectory() as scratch:
        sources = Path(scratch) / "sources"
        gather(root, sources)
        options = ["--quiet", "--fail-on-warning", "--conf-dir", str(Path(__file__).parent)]
        if build_main([*options, "--doctree-dir", f"{scratch}/doctrees", str(sources), str(site)]):
            raise ValueError("the site has the faults that are listed above")
    for script in lesson_scripts(root / "tutorials"):  # for the reader to download
        shutil.copy(script.with_suffix(".ipynb"), site / "tutorials")


def write_explorer(site: Path) -> None:
    def lesson_url(stem: str) -> str:
        page = f"tutorials/{stem}.html"
        if not (site / page).is_file():  # A script makes these links, so the check of the pages misses them.
            raise ValueError(f"the explorer links to {page}, which is not on the site")
        return page

    model = vit.load(DEFAULT_CLASSIFIER)
    vit.explain.explain(model, sample_photo(), site / EXPLORER, lesson_url=lesson_url)


def main() -> None:
    shutil.rmtree(SITE, ignore_errors=True)
    write_pages(ROOT, SITE)
    write_explorer(SITE)
    if broken := broken_links(SITE):
        raise ValueError("\n".join(["the site has broken links:", *broken]))
    print(f"The site is ready, and its internal links lead somewhere: open {SITE / 'index.html'}")


if __name__ == "__main__":
    try:
        main()
    except (ValueError, OSError) as error:
        sys.exit(f"error: {error}")
