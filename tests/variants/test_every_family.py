"""What every architecture must do, on its small preset."""

import pytest
import torch
from torch.testing import assert_close

import vit
from tests.helpers import scramble
from tests.variants.families import MINIS, every_mini
from vit.data.images import sample_photo
from vit.explain.costs import fold_blocks, walk
from vit.speed.precision import autocast, precision_for
from vit.variants import NAMED


@pytest.mark.parametrize("name", [name for name in NAMED if "_mini_" in name])
def test_the_presets_are_small_and_take_grey_images(name):
    model, side = vit.create(name, channels=1), int(name[-2:])
    assert model(torch.randn(2, 1, side, side)).shape == (2, 10)
    assert 100_000 < sum(x.numel() for x in model.parameters()) < 250_000


@every_mini
def test_save_load_features_trace_and_shapes(name, changes, tmp_path):
    model, images = scramble(vit.create(name, **changes)), torch.randn(3, 3, 32, 32)
    vit.save(model, tmp_path)
    loaded = vit.load(tmp_path)
    assert loaded.config == model.config
    assert_close(loaded(images), model(images), rtol=0, atol=0)

    steps, (vector, places) = vit.trace(model, images), model.vector_and_map(images)
    assert all(len(step) == 3 for step in steps.values())
    assert_close(steps["logits"], model(images))
    assert_close(steps["features"], model.features(images))
    assert_close(vector, steps["features"])
    assert places.shape[:2] == vector.shape
    assert_close(model(images[1:2]), model(images)[1:2])  # no image depends on its neighbours in the batch

    costs = walk(model.config)
    assert [step[:2] for step in costs[1:]] == [(step, x.shape[1:]) for step, x in steps.items()]
    assert sum(step.parameters for step in fold_blocks(costs)) == sum(x.numel() for x in model.parameters())


@every_mini
def test_other_image_sizes_no_head_and_half_precision(name, changes):
    model, images = scramble(vit.create(name, num_classes=0, **changes)), torch.randn(2, 3, 32, 64)
    exact = model(images)
    assert_close(exact, model.features(images))
    with torch.autocast("cpu", torch.bfloat16):
        mixed = model(images)
    for rounded in (mixed, model.bfloat16()(images.bfloat16())):
        assert torch.cosine_similarity(rounded.float(), exact).min() > 0.98


@pytest.mark.slow
@pytest.mark.triton
@every_mini
def test_the_kernel_gives_the_references_outputs_and_gradients(name, changes, device):
    model, images = scramble(vit.create(name, **changes)).to(device), torch.randn(1, 3, 32, 32, device=device)
    learned = {name: x for name, x in model.named_parameters() if x.requires_grad}
    results = []
    for backend in ("triton", "reference"):
        vit.set_backend(model, backend)
        logits = model(images)
        # This fails if a parameter is unused.
        gradients = torch.autograd.grad(logits.square().mean(), learned.values())
        results.append(dict(zip(learned, gradients), logits=logits))

    found, expected = results
    # A softmax ignores a number added to all its scores, so a few true gradients are 0 but for rounding.
    rounding = 1e-7 * max(x.abs().max() for x in expected.values())
    for name, tensor in expected.items():
        assert (found[name] - tensor).abs().max() <= 1e-4 * tensor.abs().max() + rounding, name


# DeepViT's BatchNorm starts from a variance of 1, and attention weights have a far smaller one. Its running
# average needs about a hundred steps to get there, and until then the model guesses in eval mode.
LONGER = ("deepvit_mini_32", {"epochs": 20, "batch_size": 4})


@pytest.mark.slow
@pytest.mark.parametrize(
    "name, changes", [LONGER if "deepvit" in mini[0] else mini for mini in MINIS], ids=str
)
def test_train_then_predict(name, changes, class_folders, tmp_path):
    data = class_folders(count=10)
    report = vit.train(data, tmp_path / "run", model=name, **{"epochs": 4} | changes)
    assert report["history"][-1]["train_loss"] < report["history"][0]["train_loss"]
    (result,) = vit.predict(vit.load(tmp_path / "run"), data / "red/0.png")
    assert result.predictions[0].label == "red"


@every_mini
def test_explain_works_or_says_why_not(name, changes):
    model = vit.create(name, **changes)
    assert len(vit.explain.explain(model, sample_photo(), method="pca").axes) == 2
    if name.startswith(("vit", "deit", "localvit", "t2t", "clip", "siglip")) and "merge" not in changes:
        assert len(vit.explain.explain(model, sample_photo()).axes) == 4
    else:
        with pytest.raises(ValueError, match=r"do not apply to this \w+: .{20,}"):
            vit.explain.explain(model, sample_photo())


@pytest.mark.slow
@pytest.mark.parametrize(
    "name, changes",
    [
        MINIS[-3],
        *((f"{x}_mini_32", {}) for x in ("swin", "coat", "coat_parallel", "cait", "crossvit", "pit")),
    ],
    ids=str,
)
def test_one_graph(name, changes):
    model, images = vit.create(name, **changes).eval(), torch.randn(2, 3, 32, 32)
    torch.compiler.reset()
    assert_close(torch.compile(model, fullgraph=True, backend="eager")(images), model(images))


@pytest.mark.parametrize(
    "name, changes, cause",
    [
        ("swin_mini_32", {"depths": (2,)}, "depths must be 2 whole numbers"),
        ("swin_mini_32", {"positions": "rope"}, "no setting positions"),
        ("coat_mini_32", {"image_size": 36}, "multiple of patch_size"),
        ("pit_mini_32", {"heads": (3, 3)}, "3 heads"),
        ("t2t_vit_mini_32", {"patch_size": 8}, "strides"),
        ("vit_mini_32", {"positions": "alibi"}, "sincos, relative"),
        ("vit_mini_32", {"merge": 2, "mlp": "depthwise"}, "breaks up the grid"),
        ("swin_tiny", {}, "swin_tiny_patch4_window7_224"),
    ],
)
def test_a_bad_request_is_named(name, changes, cause):
    with pytest.raises(ValueError, match=cause):
        vit.create(name, **changes)


@pytest.mark.slow
@every_mini
def test_a_step_on_a_gpu_never_waits_for_it(name, changes, card):
    model, images = vit.create(name, **changes).cuda(), torch.randn(2, 3, 32, 32).cuda()
    card.syncs.clear()
    with autocast(model, precision_for(model, "auto")):
        logits = model(images)
    logits.float().sum().backward()
    assert not card.syncs
    assert logits.is_cuda and logits.isfinite().all()
