"""Half precision outside training. An overflow in fp16 must never become an answer."""

import copy

import pytest
import torch
from torch.testing import assert_close

import vit
from tests.helpers import relative_error, scramble, small_vit
from tests.pretend import pretend_card
from vit.data.examples import Examples
from vit.training.features import Body, with_features
from vit.training.runner import compute_outputs
from vit.training.watcher import Watcher

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:this processor has no")


@pytest.fixture
def overflowing():
    """Its weights fit in fp16, and its hidden units do not."""
    model = scramble(small_vit(depth=1))
    mlp = model.blocks[0].mlp
    mlp.fc1.weight.data *= 6e4 / mlp.fc1.weight.abs().max().item()
    mlp.fc2.weight.data /= 1e3
    return model.half().float()


@pytest.fixture
def photo(class_folders):
    return class_folders(["red"], count=1) / "red/0.png"


def examples_for(model):
    device = model.cls_token.device
    pixels = torch.randint(256, (6, 3, 16, 16), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    return Examples(pixels=pixels.to(device))


@pytest.mark.parametrize("weights", [torch.float32, torch.float16])
def test_a_prediction_that_overflows_is_redone(weights, overflowing, photo):
    expected = list(vit.predict(overflowing, photo))
    with pretend_card("T4"), pytest.warns(UserWarning, match="overflowed in fp16"):
        assert list(vit.predict(overflowing.to("cuda", weights), photo)) == expected
    assert overflowing.cls_token.dtype == weights


def test_outputs_that_overflow_are_redone(overflowing):
    expected = compute_outputs(overflowing, examples_for(overflowing), overflowing.preprocessing)
    with pretend_card("T4"), pytest.warns(UserWarning, match="overflowed in fp16"):
        found = compute_outputs(
            overflowing.cuda(), examples_for(overflowing), overflowing.preprocessing
        ).cpu()
    assert_close(found, expected, rtol=0, atol=0)


def test_a_page_that_overflows_is_redone(overflowing, photo, tmp_path):
    vit.explain.explain(overflowing, photo, tmp_path / "fp32.html")
    with pytest.warns(UserWarning, match="overflowed in fp16"):
        vit.explain.explain(overflowing, photo, tmp_path / "fp16.html", precision="fp16")
    assert (tmp_path / "fp16.html").read_text() == (tmp_path / "fp32.html").read_text()


def test_damaged_weights_are_not_taken_for_an_overflow(card, photo):
    model = small_vit().cuda()
    model.cls_token.data.fill_(torch.nan)
    with pytest.raises(ValueError, match="weights are damaged"):
        next(vit.predict(model, photo))


def test_half_precision_weights_keep_their_dtype_unless_told(photo):
    model, dtypes = small_vit().bfloat16(), []
    model.head.register_forward_hook(lambda head, inputs, logits: dtypes.append(logits.dtype))
    for precision in ("auto", "fp32", "fp16"):
        next(vit.predict(model, photo, precision=precision))
    assert dtypes == [torch.bfloat16, torch.float32, torch.float16]


def test_cached_features_are_kept_apart_by_precision(card, feature_cache):
    def features(model, precision):
        examples = with_features(examples_for(model), Body(model), model.preprocessing, precision, Watcher())
        return examples["features"].cpu()

    backbone = scramble(small_vit(num_classes=0))
    on_cpu = features(backbone, "auto")
    backbone = copy.deepcopy(backbone).cuda()
    half, full = features(backbone, "auto"), features(backbone, "fp32")
    assert torch.equal(full, on_cpu)
    assert 0 < relative_error(half, full) < 0.05
