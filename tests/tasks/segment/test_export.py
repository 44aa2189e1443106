import json
import runpy
import sys

import numpy as np
import pytest
from PIL import Image

import vit
from tests.exporting.test_onnx import metadata_of, write_program
from tests.tasks.segment.painters import PerPixel, noise
from vit.tasks.segment.legend import Legend


@pytest.mark.slow
def test_the_manuals_program_gives_vit_predicts_mask(tmp_path, monkeypatch):
    model = PerPixel(scale=0.25, legend=Legend("grey", (0, 9, 200))).eval()
    out, photo, mask = (str(tmp_path / name) for name in ("m.onnx", "photo.png", "mask.png"))
    vit.export(model, out)
    metadata = metadata_of(out)
    assert (metadata["task"], metadata["scale"]) == ("segment", "0.25")
    assert json.loads(metadata["legend"])["values"] == [0, 9, 200]

    noise(50, 70).save(photo)
    write_program("classify.py", tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "argv", ["segment.py", out, photo, mask])
    runpy.run_path(write_program("segment.py", tmp_path), run_name="__main__")
    [result] = vit.predict(model, photo)
    assert np.array_equal(Image.open(mask), result.mask)


@pytest.mark.slow
@pytest.mark.parametrize("format", ["timm", "transformers"])
def test_other_formats_are_refused(format, tmp_path):
    with pytest.raises(ValueError, match="a model of the task segment: use --format onnx"):
        vit.export(PerPixel(), tmp_path / "out", format)
