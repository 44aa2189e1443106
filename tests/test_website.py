"""The site's builder, on a project of two lessons. CI builds the real site with `make site`."""

import nbformat
import pytest
from bs4 import BeautifulSoup

from vit.course import notebooks
from website.__main__ import write_pages
from website.checking import broken_links
from website.maths import to_mathml
from website.pages import gather, navigation

LESSON = r"""# %% [markdown]
# # 0. Overview
#
# See [the next](09_why_slow.ipynb#count-the-flops), [the code](../vit/block.py) and [home](../README.md).
#
# ![The map](figures/map.svg)
#
# $$\frac{QK^\top}{\sqrt{d}}$$
#
# <details><summary>Why?</summary>
#
# Since $d = 64$, **it is 8**.
#
# </details>

# %%
raise RuntimeError("The site does not run a lesson.")
"""
FILES = {
    "README.md": "# Home\n\n[Source](vit)\n",
    "CHANGELOG.md": "# Changelog\n",
    "docs/explain.md": "# Explain\n\n| a | b |\n|---|---|\n| 1 | 2 |\n",
    "vit/block.py": "class Block: ...\n",
    "tutorials/figures/map.svg": '<svg xmlns="http://www.w3.org/2000/svg"/>',
    "tutorials/00_overview.py": LESSON,
    "tutorials/09_why_slow.py": "# %% [markdown]\n# # 9. Slow\n#\n# ## Count the FLOPs\n",
}


@pytest.fixture
def project(tmp_path):
    def write(changes=None):
        root = tmp_path / "project"
        for name, text in (FILES | (changes or {})).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        for script in notebooks.lesson_scripts(root / "tutorials"):
            nbformat.write(notebooks.read(script), script.with_suffix(".ipynb"))
        return root

    return write


def test_the_lessons_are_listed_in_their_parts(project):
    sections = navigation(project({"tutorials/10_segmentation.py": "# %% [markdown]\n# # 10. Masks\n"}))
    assert [page.stem for page in sections["Build your own ViT"]] == ["00_overview"]
    assert [page.stem for page in sections["Make it fast"]] == ["09_why_slow"]
    assert [page.stem for page in sections["Beyond classification"]] == ["10_segmentation"]


def test_tasks_are_listed_apart_with_their_details_after_them(project):
    picture = "![In and out](../tutorials/figures/task-any.svg)"
    pages = {"docs/reid.md": picture, "docs/detection.md": picture, "docs/reid-models.md": "# Models"}
    readme = "[a](docs/reid.md) [b](docs/detection.md) [c](docs/your-own.md) [d](docs/explain.md)"
    sections = navigation(project(pages | {"docs/your-own.md": "# Yours", "README.md": readme}))
    assert [page.stem for page in sections["Tasks"]] == ["reid", "reid-models", "detection"]
    assert [page.stem for page in sections["Manual"]] == ["your-own", "explain", "CHANGELOG"]


def test_a_link_to_a_missing_file_is_named(project, tmp_path):
    with pytest.raises(ValueError, match=r"explain\.md links to gone\.py"):
        gather(project({"docs/explain.md": "# Explain\n\n[Code](gone.py)\n"}), tmp_path / "sources")


@pytest.mark.slow
@pytest.mark.parametrize("repository", ["", "https://example.org/vit-from-scratch"])
def test_a_lesson_becomes_a_page(repository, project, tmp_path, monkeypatch):
    monkeypatch.setattr("vit.address.REPOSITORY", repository)
    site = tmp_path / "site"
    write_pages(project(), site)
    assert broken_links(site) == ["explorer.html: look.html"]  # The explorer is written apart.

    page = BeautifulSoup(
        (site / "tutorials/00_overview.html").read_text(encoding="utf-8"), "html.parser"
    ).article
    links = {link["href"] for link in page.select("a")}
    assert {"09_why_slow.html#count-the-flops", "../vit/block.py.html", "../index.html"} <= links
    assert page.select("math[display=block] mfrac msqrt") and page.select("img[src$='map.svg']")
    assert page.select("details math") and page.select("details strong")
    assert "Colab" not in page.text


@pytest.mark.slow
@pytest.mark.parametrize("text", [r"$\nosuchcommand x$", "[Home](../README.md#no-such-heading)"])
def test_a_fault_in_a_page_fails_the_build(text, project, tmp_path):
    with pytest.raises(ValueError, match="faults"):
        write_pages(project({"docs/explain.md": f"# Explain\n\n{text}\n"}), tmp_path / "site")


def test_equations_can_be_aligned_and_numbered():
    mathml = to_mathml(r"\begin{aligned} a &= b \\ c &= d \end{aligned} \tag{4}", is_block=True)
    assert "(4)" in mathml and mathml.count("<mtr>") == 3 and "&" not in mathml


def test_broken_links_are_found(tmp_path):
    good = ["b.html", "b.html#here", "look.html#patches", "#", "https://example.org/"]
    bad = ["c.html", "b.html#there", "#here", "/b.html"]
    links = "".join(f'<a href="{link}"></a>' for link in good + bad)
    (tmp_path / "a.html").write_text(
        f'{links}<img src="data:,"><script src="https://example.org/x.js"></script>'
    )
    (tmp_path / "look.html").touch()
    (tmp_path / "b.html").write_text('<h1 id="here"></h1>')
    assert broken_links(tmp_path) == [f"a.html: {link}" for link in [*bad, "https://example.org/x.js"]]
