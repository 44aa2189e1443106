"""A trained re-identifier in `vit evaluate`, `predict`, `embed` and `similar`."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import vit
from tests.tasks.reid import tiny
from vit.data.tables.options import TableOptions
from vit.registry import task_of
from vit.training.request import Request, task_for_data
from vit.training.watcher import Watcher


def train(dogs, out, **changes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("vit.training.run.Run.draw", lambda run, measured: None)
        return vit.train(dogs.data, out, epochs=1, device="cpu", **dogs.settings, **changes)


@pytest.fixture(scope="module")
def dogs(tmp_path_factory):
    return tiny.make(tmp_path_factory.mktemp("dogs"))


@pytest.fixture(scope="module")
def run(dogs, tmp_path_factory):
    """No task is named."""
    out = tmp_path_factory.mktemp("run")
    train(dogs, out)
    return out


@pytest.mark.parametrize("heading", ["identity", "label"])
def test_a_table_of_numbered_individuals_is_not_taken_for_measurements(heading, tmp_path):
    rows = [f"{row}.png,{row // 2},{row % 6},{('query', 'gallery')[row % 2]}" for row in range(200)]
    (tmp_path / "index.csv").write_text("\n".join([f"file,{heading},camera,split", *rows]))
    request = Request.of(task=None, model=None, recipe=None, seed=None, freeze=None)
    assert task_for_data(tmp_path / "index.csv", request, print) == "reid"


def test_queries_and_a_gallery_are_scored_without_the_other_splits(dogs, run, tmp_path):
    for part in ("query", "gallery"):
        shutil.copytree(dogs.data / part, tmp_path / part)
    assert vit.evaluate(tmp_path, run, device="cpu") == vit.evaluate(dogs.data, run, device="cpu")
    alone = vit.evaluate(tmp_path / "gallery", run, device="cpu")
    assert (alone["split"], alone["queries"], alone["gallery"]) == ("all", 12, 12)


def test_all_splits_together_say_how_much_was_learned(dogs, run):
    scores = vit.evaluate(dogs.data, run, split="all", device="cpu")
    assert (scores["queries"], scores["gallery"], scores["learned"]) == (43, 52, 30)


@pytest.mark.slow
def test_all_data_still_scores_the_test_split_and_has_a_threshold(dogs, tmp_path):
    report = train(dogs, tmp_path, all_data=True)
    assert "validation" not in report
    assert vit.evaluate(dogs.data, tmp_path, device="cpu") == {"split": "test", **report["test"]}
    assert vit.load(tmp_path).config.threshold != 0


def test_the_tables_of_results_can_be_written_again_until_someone_adds_to_them(dogs, run, tmp_path):
    out = tmp_path / "out.csv"
    for _ in range(2):
        vit.evaluate(dogs.data, run, out=out, device="cpu")
    scored = pd.read_csv(out, dtype={"label": str})
    queries = scored[scored["role"] == "query"]
    assert list(queries["label"]) == ["0002", "0006", "0009"] and scored["first_match"].count() == 3
    assert queries["average_precision"].mean() == pytest.approx(vit.evaluate(dogs.data, run)["map"], abs=1e-6)

    for _ in range(2):
        vit.predict(run, dogs.inputs, top_k=2, out=out)
    predicted = pd.read_csv(out)
    assert list(predicted)[1:-1] == ["predicted", "nearest", "similarity", "nearest_2", "similarity_2"]
    for table in (scored, predicted):
        table.assign(checked="yes").to_csv(out, index=False)
        with pytest.raises(FileExistsError):
            vit.predict(run, dogs.inputs, out=out)


def test_under_the_threshold_a_photo_is_unknown(dogs, run):
    model = vit.load(run)
    known, missing = vit.predict(model, [dogs.inputs[0], "gone.png"], top_k=99, threshold=-1)
    similarities = [candidate.similarity for candidate in known.candidates]
    assert len(similarities) == tiny.DOGS and similarities == sorted(similarities, reverse=True)
    assert known.individual == known.candidates[0].individual and missing.error

    (stranger,) = vit.predict(model, dogs.inputs[0], top_k=99, threshold=(similarities[0] + 1) / 2)
    assert stranger.record() == known.record() | {"individual": None}
    assert stranger.columns()["predicted"] == "unknown" and ": unknown" in stranger.lines()[0]
    assert model.config == vit.load(run).config
    with pytest.raises(ValueError, match="from -1 to 1"):
        vit.predict(model, dogs.inputs, threshold=50)


def test_a_model_whose_run_has_not_ended_names_no_one(dogs, run):
    model = vit.load(run)
    model.known.zero_()
    with pytest.raises(ValueError, match="knows no individuals"):
        vit.predict(model, dogs.inputs)


def test_embed_and_similar_use_the_embedding_that_is_scored(run, tmp_path):
    chance = np.random.default_rng(0)
    for name in ("1_c1", "1_c2", "2_c1"):  # They are not square, so a crop would show.
        Image.fromarray(chance.integers(256, size=(9, 30, 3), dtype=np.uint8)).save(tmp_path / f"{name}.png")
    model = vit.load(run)
    task = task_of(model)
    split = task.open_to_score(model, tmp_path, TableOptions())["train"]
    scored = task.measure_split(model, "all", split, "auto", Watcher())["embedding"].numpy()
    for _ in ("computed", "from the cache"):
        np.testing.assert_allclose(vit.embed(tmp_path, model=run).embeddings, scored, atol=1e-5)
    (found,) = vit.similar(split.images[0], tmp_path, model=run)
    expected = sorted(scored[1:] @ scored[0], reverse=True)
    assert [match["similarity"] for match in found["matches"]] == pytest.approx(expected, abs=1e-5)


def test_embeddings_of_one_body_with_another_whitening_are_not_mixed_up(dogs, run):
    model = vit.load(run)
    before = vit.embed(dogs.inputs, model=model)
    model.config = replace(model.config, threshold=0.5)
    model.known.zero_()
    assert vit.embed(dogs.inputs, model=model).fingerprint == before.fingerprint

    model.head.whitening.fit(torch.randn(12, model.known.shape[1]), torch.arange(12) % 4)
    after = vit.embed(dogs.inputs, model=model)
    assert not np.allclose(after.embeddings, before.embeddings, atol=1e-3)
    with pytest.raises(ValueError, match="model"):
        vit.similar(after, before)


@pytest.mark.slow
def test_going_on_with_plain_folders_asks_for_the_task(run, class_folders, tmp_path):
    with pytest.raises(ValueError, match="add --task reid to go on from it"):
        vit.train(class_folders(), tmp_path / "next", model=run, device="cpu")
