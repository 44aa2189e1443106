"""The project as a whole: its layers and its pages."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "tutorials/README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_imports_point_one_way():
    layers = [
        ["model"],
        ["variants"],
        ["multimodal"],
        ["checkpoints", "data", "explain"],
        ["training"],
        ["course"],
        ["cli"],
    ]
    height = {package: index for index, layer in enumerate(layers) for package in layer}
    for package, own in height.items():
        for path in (ROOT / "vit" / package).rglob("*.py"):
            imported = re.findall(r"(?:from|import) vit\.(\w+)", path.read_text(encoding="utf-8"))
            assert all(height.get(name, 0) <= own for name in imported), path
    for path in (ROOT / "kernels").rglob("*.py"):
        assert not re.search(r"(from|import) vit\b", path.read_text(encoding="utf-8")), path


def test_our_kernels_folder_does_not_hide_hugging_faces_package():
    assert not (ROOT / "kernels/__init__.py").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target
