import pytest


@pytest.fixture
def photos(class_folders, model_folder, tmp_path, monkeypatch):
    """The working folder holds photos/, with three photos of each of three colours, and a model/."""
    monkeypatch.chdir(tmp_path)
    class_folders(count=3, root="photos")
    return [f"photos/{colour}/{index}.png" for colour in ("blue", "green", "red") for index in range(3)]
