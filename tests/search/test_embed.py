import inspect
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import vit
from vit.cli.embed import embed
from vit.cli.similar import similar
from vit.search import recall


@torch.no_grad()
def features(model, paths):
    view = model.preprocessing.uncropped()
    return model.eval().features(torch.stack([view(vit.load_image(path)) for path in paths])).numpy()


def test_the_file_holds_each_whole_photos_features(photos, run_vit):
    model = vit.load("model")
    model.preprocessing = replace(model.preprocessing, resize=(32, 32))
    vit.save(model, "cropping")
    run = run_vit("embed", "photos", "--out", "e.npz", "--model", "cropping", "--json")
    assert run.status == 0 and run.json()["images"] == 9
    with np.load("e.npz", allow_pickle=False) as file:
        arrays = dict(file)
    assert arrays["paths"].tolist() == photos and arrays["model"] == "./cropping"
    np.testing.assert_allclose(arrays["embeddings"], features(model, photos), atol=1e-5)


def test_a_table_pil_images_and_an_iterator_give_what_the_files_give(photos, monkeypatch):
    monkeypatch.setattr("vit.search.embed.FROM_AN_ITERATOR", 4)
    Path("list.csv").write_text("file,age\n" + "".join(f"{path},7\n" for path in photos))
    model = vit.load("model")
    expected = vit.embed("photos", model="model").embeddings
    for source in ("list.csv", [vit.load_image(path) for path in photos], iter(photos)):
        assert np.array_equal(vit.embed(source, model=model).embeddings, expected)


def test_a_model_gives_its_features_and_not_what_its_two_heads_read(photos):
    model = vit.create("deit_mini_32", depth=1)
    np.testing.assert_allclose(vit.embed(photos, model=model).embeddings, features(model, photos), atol=1e-5)


@pytest.mark.slow
@pytest.mark.hub
def test_a_model_of_timms(photos):
    from vit.checkpoints.source import DownloadError

    try:
        found = vit.embed(photos[0], model="timm/resnet18.a1_in1k")
    except DownloadError:
        pytest.skip("offline")
    assert found.embeddings.shape == (1, 512)


def test_bad_files_are_named_and_the_rest_keep_their_own_rows(photos, run_vit):
    Path(photos[1]).write_bytes(b"no image")
    run = run_vit("embed", "gone.png", "photos", "--out", "e.npz", "--model", "model")
    assert run.status == 1 and "gone.png" in run.err and photos.pop(1) in run.err
    with np.load("e.npz") as file:
        assert file["paths"].tolist() == photos
        np.testing.assert_allclose(file["embeddings"], features(vit.load("model"), photos), atol=1e-5)
    with pytest.warns(UserWarning, match="Left out photos/blue/1.png"):
        assert len(vit.embed("photos", model="model").errors) == 1


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ("photos --out e.csv", "must end in .npz"),
        ("photos --out nowhere/e.npz", "no folder"),
        ("photos e.npz --out e.npz", "the input itself"),
        ("photos --out e.npz", "did not write it"),
        ("gone --out e.npz", "no such file"),
        ("model/config.json --out new.npz --model model", "not a readable image"),
        ("photos --out new.npz --model vit_mini_32", "no such folder"),
    ],
)
def test_what_is_refused_loses_nothing(photos, run_vit, arguments, cause):
    Path("e.npz").write_text("earlier")
    run = run_vit("embed", *arguments.split())
    assert run.status == 1 and cause in run.err and run.err.count("\n") == 1
    assert Path("e.npz").read_text() == "earlier"


def test_earlier_embeddings_are_replaced_until_an_array_is_added(photos):
    for photo in photos[:2]:
        vit.embed(photo, "e.npz", model="model")
    with np.load("e.npz") as file:
        arrays = dict(file)
    assert arrays["paths"].tolist() == [photos[1]]
    np.savez("e.npz", **arrays, labels=[1])
    with pytest.raises(FileExistsError):
        vit.embed(photos[0], "e.npz", model="model")


def test_the_file_does_not_name_the_working_folder(photos, tmp_path):
    vit.embed(photos[0], "e.npz", model="model")
    with np.load("e.npz") as file:
        assert not any(tmp_path.name in str(array) for array in file.values())


@pytest.fixture
def decoded(monkeypatch):
    from vit.data import decoding

    files, load_image = [], decoding.load_image
    monkeypatch.setattr(
        decoding, "load_image", lambda path, *more: files.append(path) or load_image(path, *more)
    )
    return files


def test_only_a_changed_file_is_decoded_again(photos, feature_cache, decoded, computed):
    first = vit.embed("photos", model="model").embeddings
    shutil.move("photos", "moved")
    decoded.clear()
    assert np.array_equal(vit.embed("moved", model="model").embeddings, first) and not decoded

    changed = Path("moved/red/2.png")
    before = changed.stat()
    Image.new("RGB", (9, 9), "white").save(changed)
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    computed.clear()
    second = vit.embed("moved", model="model").embeddings
    assert decoded == [str(changed)] and len(computed) == 1
    assert (first == second).all(axis=1).tolist() == [True] * 8 + [False]
    assert not any(
        b"moved" in file.read_bytes() or b".png" in file.read_bytes() for file in feature_cache.iterdir()
    )


def test_a_file_that_changes_while_it_is_read_leaves_nothing_wrong_behind(photos, feature_cache, monkeypatch):
    original = Path(photos[0]).read_bytes()
    decode_batches = recall.decode_batches
    with monkeypatch.context() as patch:
        patch.setattr(
            recall,
            "decode_batches",
            lambda *given: shutil.copy(photos[8], photos[0]) and decode_batches(*given),
        )
        vit.embed(photos[0], model="model")
    Path(photos[0]).write_bytes(original)
    expected = features(vit.load("model"), photos[:1])
    np.testing.assert_allclose(vit.embed(photos[0], model="model").embeddings, expected, atol=1e-5)


@pytest.mark.slow
def test_what_frozen_training_computed_is_not_computed_again(photos, feature_cache, computed, no_plots):
    vit.train("photos", "run", model="model", freeze=True, epochs=1)
    computed.clear()
    start, trained = vit.embed("photos", model="model"), vit.embed("photos", model="run")
    assert not computed and start.fingerprint == trained.fingerprint


@pytest.mark.parametrize("command", [embed, similar])
def test_python_has_the_commands_defaults(command):
    function = inspect.signature(getattr(vit, command.__name__)).parameters
    for name, option in inspect.signature(command).parameters.items():
        if option.default is not option.empty and name != "as_json":
            assert function[name].default == option.default
