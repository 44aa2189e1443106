"""`--precision int8` and `--merge` on the commands."""

import pytest
from PIL import Image

import vit
from tests.helpers import scramble, small_vit
from vit.devices import CPU

pytestmark = pytest.mark.skipif(not CPU.get("avx2"), reason="int8 needs AVX2")


@pytest.fixture
def model(tmp_path):
    model = scramble(small_vit(dim=192, mlp_ratio=1.0, num_classes=3))
    model.labels = ["blue", "green", "red"]
    vit.save(model, tmp_path / "model")
    return model


def test_predict_gives_the_accelerated_merged_models_answer(model, class_folders, run_vit, tmp_path):
    photo = class_folders(["red"], count=1) / "red/0.png"
    run = run_vit("predict", photo, "--model", tmp_path / "model", "--precision=int8", "--merge=4", "--json")
    found = run.json()[0]["predictions"][0]["probability"]

    images = model.preprocessing(vit.load_image(photo))[None]
    fast = vit.accelerate(vit.merge_tokens(model, 4), precision="int8")
    assert found == pytest.approx(fast(images).softmax(dim=1).max().item(), abs=1e-6)
    for slower in ({"precision": "int8"}, {"merge": 4}):
        (result,) = vit.predict(model, photo, **slower)
        assert result.predictions[0].probability != pytest.approx(found, abs=1e-6)


def test_a_model_keeps_the_precision_with_which_it_was_accelerated(model):
    photo = Image.linear_gradient("L")
    fast = vit.accelerate(model.eval(), precision="int8")

    def outputs(model, **options):
        (result,) = vit.predict(model, photo, **options)
        return result.predictions, vit.embed(photo, model=model, **options).embeddings.tolist()

    exact = outputs(model)
    assert outputs(fast) == outputs(model, precision="int8") != exact
    assert outputs(vit.accelerate(model)) == exact


def test_evaluate_scores_the_same_answers(model, class_folders, run_vit, tmp_path):
    data = class_folders(count=1)
    options = ["--model", tmp_path / "model", "--precision=int8", "--merge=4"]
    assert run_vit("evaluate", data, *options, "--out", tmp_path / "scored.csv").status == 0
    for result in vit.predict(model, data, precision="int8", merge=4):
        assert f"{result.predictions[0].probability:.8f}"[:5] in (tmp_path / "scored.csv").read_text()


def test_training_refuses_int8_before_it_writes_anything(class_folders, run_vit, tmp_path):
    run = run_vit("train", class_folders(count=3), "--out", tmp_path / "run", "--precision=int8")
    assert run.status == 1 and "int8" in run.err and "fp32" in run.err
    assert not (tmp_path / "run").exists()
