"""No command replaces or deletes a file that it did not write, however the path is spelt."""

import json

import pytest
from PIL import Image

import vit
from vit.training.folder import owning

SPELLINGS = ["{}", "~/{}", "new/../{}", "link/{}"]


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def home(tmp_path, monkeypatch, model_folder, class_folders):
    class_folders(count=3)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "link").symlink_to(tmp_path)
    Image.new("RGB", (8, 8)).save("photo.png")
    theirs = {
        "page.html": "<html>",
        "a/run.json": '{"mine": 1}',
        "b/trained-on.txt": "my cats",
        "c/config.json": "{}",
    }
    for name, text in theirs.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize(
    "command, out",
    [
        ("explain data/red/0.png --model model", "photo.png"),
        ("explain data/red/0.png --model model", "page.html"),
        ("bench", "photo.png"),
        ("prune data --model model", "model"),
        ("train data", "model"),
        ("train data", "a"),
        ("train data", "b"),
        ("crossval table.csv --resume", "a"),
    ],
)
def test_a_users_file_is_never_replaced(command, out, spelling, home, run_vit):
    before = files_in(home)
    run = run_vit(*command.split(), f"--out={spelling.format(out)}")
    assert run.status == 1 and "choose another" in run.err
    assert files_in(home) == before


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_saving_leaves_another_programs_config(spelling, home):
    with pytest.raises(FileExistsError, match="belongs to something else"):
        vit.save(vit.load("model"), spelling.format("c"))


@pytest.mark.parametrize("name", ["look.html", pytest.param("look.png", marks=pytest.mark.slow)])
def test_a_picture_of_our_own_is_replaced(name, home):
    model = vit.load("model")
    vit.explain.explain(model, "data/red/0.png", name, method="attention")
    first = (home / name).read_bytes()
    vit.explain.explain(model, "data/blue/0.png", name, method="attention")
    assert (home / name).read_bytes() != first


def test_saving_keeps_weights_that_the_user_named(model_folder):
    settings = json.loads((model_folder / "config.json").read_text())
    (model_folder / settings["weights"]).rename(model_folder / "best.safetensors")
    (model_folder / "config.json").write_text(json.dumps(settings | {"weights": "best.safetensors"}))
    vit.save(vit.load(model_folder), model_folder)
    assert (model_folder / "best.safetensors").exists()


def test_tidying_a_run_removes_only_its_own_leftovers(tmp_path, monkeypatch):
    monkeypatch.setattr("vit.training.folder.has_run", lambda out, resume: True)
    theirs = [".lock", ".download.partial", "weights-original.safetensors"]
    ours = [".config.json.0123abcd.partial", "weights-0123abcd.safetensors"]
    for name in theirs + ours:
        (tmp_path / name).write_text("kept")
    with owning(tmp_path, resume=True):
        assert {path.name for path, text in files_in(tmp_path).items() if text == b"kept"} == set(theirs)
