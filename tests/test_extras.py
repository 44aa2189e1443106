import sys

import pytest

from vit.extras import import_extra


def test_a_missing_library_is_named_with_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ValueError, match=r'Exporting needs onnxruntime: .* pip install "\.\[onnx\]"'):
        import_extra("onnxruntime", "Exporting")


def test_the_runtimes_come_with_their_telemetry_off(run_python):
    code = """
import os
del os.environ["ORT_DISABLE_TELEMETRY"]
from vit.extras import import_extra
openvino = import_extra("openvino", "This test")
print(os.environ["ORT_DISABLE_TELEMETRY"], type(openvino.tools.ovc.telemetry).__module__)
"""
    assert run_python(code).split() == ["1", "openvino.tools.ovc.telemetry_stub"]
