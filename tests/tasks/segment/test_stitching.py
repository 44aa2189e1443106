import weakref
from itertools import pairwise

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image
from torch.utils._python_dispatch import TorchDispatchMode

from tests.tasks.segment.painters import PerPixel, brightest_channel, noise, painted
from vit.speed.precision import NotFiniteError
from vit.tasks.segment import stitching
from vit.tasks.segment.stitching import class_map, cut_tile, spans
from vit.tasks.segment.tiles import working_size


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def untiled_logits(model, photo):
    size = working_size((photo.height, photo.width), model.preprocessing.size, model.config.scale)
    pixels = torch.tensor(np.array(photo.resize(size[::-1], Image.Resampling.BILINEAR))).permute(2, 0, 1)
    logits = model(model.preprocessing.normalize(pixels.float())[None])
    return F.interpolate(logits, (photo.height, photo.width), mode="bilinear")[0]


@settings(max_examples=25, deadline=None)
@given(st.integers(1, 90), st.integers(1, 90), st.sampled_from([0, 0.4, 0.5, 1, 1.3]), st.integers(1, 5))
@example(70, 3, 9.0, 2)
@example(90, 61, 1, 4)
def test_tiled_equals_untiled_for_a_model_of_single_pixels(height, width, scale, batch_size):
    model, photo = PerPixel(classes=5, tile=(16, 24), scale=scale), noise(height, width)
    found = class_map(model, model, photo, batch_size=batch_size)
    logits = untiled_logits(model, photo)
    assert found.dtype == torch.uint8 and found.shape == (height, width)
    # Pillow may round a pixel the other way when it resizes only a part, and that can decide a close call.
    one_grey_level = 2 / 255 * model.head.weight.abs().sum(dim=1).max()
    assert (logits.amax(dim=0) - logits.gather(0, found[None].long())[0]).max() <= 2 * one_grey_level


@pytest.mark.parametrize(("size", "scale"), [((200, 136), 0.5), ((75, 101), 1), ((150, 333), 0)])
def test_strips_equal_the_whole(size, scale, monkeypatch):
    model, photo = PerPixel(classes=7, scale=scale), noise(*size)
    monkeypatch.setattr(stitching, "LOGITS_PER_STRIP", 3000)
    assert torch.equal(class_map(model, model, photo), untiled_logits(model, photo).argmax(dim=0).byte())


@given(st.integers(2, 600), st.integers(0, 5000))
def test_spans_cover_a_side_and_fade_inside_both_tiles(tile, more):
    found = spans(tile + more, tile)
    assert (found[0].first, found[-1].last) == (0, tile + more - 1)
    for before, after in pairwise(found):
        assert before.last == after.first
        assert after.start <= after.first and after.first + after.fade <= before.start + tile
        assert after.first + after.fade <= after.last + 1


def test_a_model_that_errs_at_its_borders_leaves_no_seams():
    def forward(images):
        logits = model(images)
        error = torch.full_like(logits[:, 1], 10.0)  # six times the right class's lead
        error[:, 2:-2, 2:-2] = 0
        return logits + error[:, None] * torch.tensor([0, 1, 0])[:, None, None]

    model = brightest_channel(tile=64)
    side = 64 + 3 * 56  # The tiles share as little as they ever do.
    found = class_map(model, forward, painted(np.zeros((side, side), int)))
    assert found[:2].eq(1).all() and not found[2:-2, 2:-2].any()


def test_a_grey_model_gets_one_channel():
    model = PerPixel(channels=1)
    assert cut_tile(noise(40, 50), model.preprocessing, (40, 50), (3, 4)).shape == (1, 16, 16)
    assert class_map(model, model, noise(40, 50)).shape == (40, 50)


def test_an_overflow_is_not_turned_into_classes():
    model = PerPixel()
    with pytest.raises(NotFiniteError):
        class_map(model, lambda images: model(images) * torch.inf, noise(20, 20))


class PeakMemory(TorchDispatchMode):
    """The most bytes that tensors hold at one time."""

    def __init__(self):
        super().__init__()
        self.alive, self.peak = weakref.WeakSet(), 0

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        result = operation(*arguments, **named or {})
        if isinstance(result, torch.Tensor) and result.nbytes > 10_000:
            self.alive.add(result.untyped_storage())
            self.peak = max(self.peak, sum(storage.nbytes() for storage in self.alive))
        return result


@pytest.mark.slow
@pytest.mark.parametrize("scale", [0, 1])
def test_memory_holds_a_small_part_of_the_logits(scale, monkeypatch):
    monkeypatch.setattr(stitching, "LOGITS_PER_STRIP", 2**17)
    monkeypatch.setattr(stitching, "LOGITS_PER_BATCH", 2**18)
    model, photo = PerPixel(classes=150, tile=32, scale=scale), noise(400, 400)
    with PeakMemory() as memory:
        class_map(model, model, photo)
    assert 400 * 400 < memory.peak < 150 * 400 * 400 * 4 / 12
