import pytest

from tests.bench.small import shrink_measurements


@pytest.fixture(autouse=True)
def small_measurements(monkeypatch, tmp_path):
    shrink_measurements(monkeypatch.setattr)
    monkeypatch.chdir(tmp_path)
