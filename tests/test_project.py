"""The project as a whole: its layers, and its benchmarks at toy sizes."""

import json
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def test_imports_point_one_way():
    layers = [["model"], ["variants"], ["checkpoints", "data", "explain"], ["training"], ["course"], ["cli"]]
    height = {package: index for index, layer in enumerate(layers) for package in layer}
    for package, own in height.items():
        for path in (ROOT / "vit" / package).rglob("*.py"):
            imported = re.findall(r"(?:from|import) vit\.(\w+)", path.read_text(encoding="utf-8"))
            assert all(height.get(name, 0) <= own for name in imported), path
    for path in (ROOT / "kernels").rglob("*.py"):
        assert not re.search(r"(from|import) vit\b", path.read_text(encoding="utf-8")), path


def test_our_kernels_folder_does_not_hide_hugging_faces_package():
    assert not (ROOT / "kernels/__init__.py").exists()


@pytest.mark.triton
def test_attention_benchmark(tmp_path):
    from benchmarks import attention

    attention.main(shape=["2,20,2,16"], compiled=False, out=tmp_path)
    (path,) = tmp_path.glob("attention-*.json")
    contenders = json.loads(path.read_text())["results"][0]["contenders"]
    assert contenders["triton"]["correct"] and contenders["reference"]["forward"]["us"] > 0
    assert ("forward" in contenders["triton"]) == path.stem.endswith("gpu")  # the interpreter is never timed
    assert path.with_suffix(".png").exists()
