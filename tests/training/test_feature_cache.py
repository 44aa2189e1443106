"""The cache of frozen features saves work, and never changes a result."""

import copy
import os
import sqlite3
import stat
import subprocess
import sys
import warnings
from contextlib import closing
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import vit
from vit.checkpoints.fine_tuning import starting_from
from vit.data.examples import Examples
from vit.files import cache_folder
from vit.training import feature_cache as storage
from vit.training.feature_cache import FILE, FeatureCache
from vit.training.feature_key import body_key
from vit.training.features import Body, with_features
from vit.training.runner import compute_outputs
from vit.training.watcher import Watcher
from vit.variants import FAMILIES, NAMED
from vit.variants.timm_backbone import TimmBackbone, TimmConfig

CONFIG = vit.ViTConfig(image_size=16, patch_size=8, dim=16, depth=1, heads=2, num_classes=3)
PIXELS = torch.randint(256, (50, 3, 16, 16), dtype=torch.uint8, generator=torch.Generator().manual_seed(1))


@pytest.fixture
def model():
    return vit.ViT(CONFIG)


def features_of(model, pixels=PIXELS, precision="auto"):
    examples = with_features(Examples(pixels=pixels), Body(model), model.preprocessing, precision, Watcher())
    return examples["features"]


def uncached(model, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VIT_CACHE", "off")
        return features_of(model, **options)


def test_the_features_are_the_models(model, feature_cache):
    expected = compute_outputs(Body(model), Examples(pixels=PIXELS), model.preprocessing)
    for _ in ("computed", "cached"):
        torch.testing.assert_close(features_of(model), expected)


def test_ten_more_images_compute_ten(model, feature_cache, computed):
    features_of(model, PIXELS[torch.arange(50) % 5 > 0])
    computed.clear()
    features_of(model)
    assert len(computed) == 10


@settings(max_examples=8)
@given(earlier=st.lists(st.integers(0, 49), min_size=1, max_size=40))
def test_not_one_bit_depends_on_what_was_cached(model, tmp_path_factory, monkeypatch, earlier):
    monkeypatch.setenv("VIT_CACHE", str(tmp_path_factory.mktemp("cache")))
    features_of(model, PIXELS[earlier])
    assert torch.equal(features_of(model), uncached(model))


def test_a_method_that_another_library_adds_to_every_module_does_not_switch_it_off(model, monkeypatch):
    key = body_key(Body(model))
    monkeypatch.setattr(torch.nn.Module, "added", lambda self: None, raising=False)
    assert key and body_key(Body(model)) == key


def test_another_head_and_other_dropout_find_the_same_entries(model, feature_cache, computed):
    features_of(model)
    computed.clear()
    features_of(starting_from(model, {"num_classes": 7, "dropout": 0.1, "drop_path": 0.2}, new_head=True))
    assert not computed


def is_dark(images):
    """True of some of the test's images, and never of noise."""
    return (images.mean(dim=(1, 2, 3)) < -0.5)[:, None]


class Mine(vit.ViT):
    gain = 1

    def features(self, images):
        return super().features(images) * torch.where(is_dark(images), self.gain, 1)


def with_dark_ones():
    return torch.cat([PIXELS[:4], PIXELS[:4] // 8])


CHANGES = {
    "a weight": lambda model, patch: model.norm.bias.data.add_(1),
    "a setting": lambda model, patch: setattr(model.norm, "eps", 0.1),
    "the mean": lambda model, patch: setattr(model, "preprocessing", replace(model.preprocessing, mean=(0,) * 3)),
    "a hook": lambda model, patch: model.norm.register_forward_hook(lambda *call: -call[-1]),
    "a function": lambda model, patch: patch.setattr("vit.model.vit.prepend", lambda a, b: b[:, [0, 0, 1, 2, 3]]),
    "a method": lambda model, patch: patch.setattr(
        vit.ViT, "features", lambda self, x: self.pool(self.encode(x)) + is_dark(x)
    ),
}  # fmt: skip


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_model_is_computed_again(model, feature_cache, monkeypatch, change):
    before = features_of(model, with_dark_ones())
    CHANGES[change](model, monkeypatch)
    after = features_of(model, with_dark_ones())
    assert not torch.equal(before, after) and torch.equal(after, uncached(model, pixels=with_dark_ones()))


@pytest.mark.filterwarnings("ignore:this processor")
def test_precisions_are_kept_apart(model, feature_cache):
    full, half = features_of(model), features_of(model, precision="bf16")
    assert not torch.equal(full, half) and torch.equal(half, uncached(model, precision="bf16"))


@pytest.mark.filterwarnings("ignore:this processor")
def test_after_an_overflow_every_row_is_in_fp32(model, feature_cache):
    model.patch_embed.proj.weight.data *= 1e5
    pixels = torch.cat([torch.full_like(PIXELS[:1], 127), PIXELS[:3]])  # Only the grey one fits in fp16.
    features_of(model, pixels[:1], "fp16")
    for _ in ("computed", "cached"):
        with pytest.warns(UserWarning, match="overflowed"):
            assert torch.equal(features_of(model, pixels, "fp16"), uncached(model, pixels=pixels))


def test_a_users_own_code_is_never_cached(feature_cache, monkeypatch):
    model = Mine(CONFIG)
    before = features_of(model, with_dark_ones())
    monkeypatch.setattr(Mine, "gain", 2)
    assert torch.equal(features_of(model, with_dark_ones())[4:], 2 * before[4:])
    assert not feature_cache.exists()


@pytest.mark.slow
def test_every_family_of_ours_and_a_model_of_timms_has_a_key_that_using_it_keeps():
    smallest = {}
    for name in sorted(NAMED, key=lambda name: ("mini" not in name, name)):
        smallest.setdefault(type(NAMED[name]), name)
    assert len(smallest) > len(FAMILIES) / 2
    for model in [*map(vit.create, smallest.values()), TimmBackbone(TimmConfig("test_resnet", 32))]:
        key = body_key(Body(copy.deepcopy(model)))
        model.eval()(torch.zeros(1, model.config.channels, *model.preprocessing.size))
        assert key and key == body_key(Body(model)), type(model)


@pytest.mark.parametrize("where", [0, 100, 150, 4096, 12_000, -3000, "cut"])
def test_damage_changes_nothing_and_heals(model, feature_cache, computed, where):
    expected = features_of(model)
    data = bytearray((feature_cache / FILE).read_bytes())
    if where == "cut":
        del data[len(data) // 2 :]
    else:
        data[where : where + 2000] = b"\xfe" * 2000
    (feature_cache / FILE).write_bytes(data)
    with warnings.catch_warnings(action="ignore"):
        for _ in range(3):
            computed.clear()
            assert torch.equal(features_of(model), expected)
    assert not computed


def test_a_changed_value_is_not_used(model, feature_cache):
    expected = features_of(model)
    with closing(sqlite3.connect(feature_cache / FILE)) as database, database:
        database.execute("UPDATE entries SET value = zeroblob(length(value))")
    assert torch.equal(features_of(model), expected)


def test_work_goes_on_where_no_cache_can_be_made(model, feature_cache):
    feature_cache.write_text("not a folder")
    with pytest.warns(UserWarning, match="VIT_CACHE"):
        assert torch.equal(features_of(model), uncached(model))
    assert feature_cache.read_text() == "not a folder"


def test_a_read_only_cache_is_still_read(model, feature_cache, computed, monkeypatch):
    features_of(model, PIXELS[:40])
    computed.clear()
    connect = sqlite3.connect  # File permissions would not stop root.
    monkeypatch.setattr(sqlite3, "connect", lambda path, **_: connect(f"{path.as_uri()}?mode=ro", uri=True))
    with pytest.warns(UserWarning, match="readonly"):
        found = features_of(model)
    assert len(computed) == 10 and torch.equal(found, uncached(model))


def test_work_goes_on_while_another_process_holds_the_lock(model, feature_cache, monkeypatch):
    monkeypatch.setattr(storage, "PATIENCE", 0.01)
    expected = features_of(model)
    with closing(sqlite3.connect(feature_cache / FILE)) as other, pytest.warns(UserWarning, match="locked"):
        other.execute("BEGIN EXCLUSIVE")
        assert torch.equal(features_of(model), expected)
    assert (feature_cache / FILE).exists()


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such permissions")
def test_only_its_user_can_read_it(model, feature_cache):
    features_of(model)
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (feature_cache, *feature_cache.iterdir())]
    assert modes == [0o700, 0o600]


def test_when_it_is_full_the_longest_unused_entries_go(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "MOST_BYTES", 200_000)
    with closing(FeatureCache(tmp_path)) as cache:
        cache.put(b"in use", b"x")
        for hour in range(100):
            cache.hour = hour
            assert cache.get(b"in use")
            cache.put(b"%d" % hour, bytes(5000))
            cache.write()
        assert cache.get(b"99") and not cache.get(b"0")
    assert (tmp_path / FILE).stat().st_size < 230_000


def test_it_can_be_moved_or_switched_off(monkeypatch, tmp_path):
    assert cache_folder() is None  # as in every test that does not ask for one
    monkeypatch.setenv("VIT_CACHE", str(tmp_path))
    assert cache_folder() == tmp_path
    monkeypatch.delenv("VIT_CACHE")
    assert cache_folder().name in ("vit-from-scratch", "Cache")


@pytest.mark.slow
def test_a_frozen_run_is_the_same_with_and_without_it(
    tmp_path, class_folders, model_folder, feature_cache, computed, no_plots, monkeypatch
):
    def weights(name):
        computed.clear()
        vit.train(data, tmp_path / name, model=model_folder, freeze=True, epochs=1)
        return vit.load(tmp_path / name).head.weight

    data = class_folders(count=6)
    first, second = weights("first"), weights("second")
    assert not computed
    monkeypatch.setenv("VIT_CACHE", "off")
    assert torch.equal(first, second) and torch.equal(first, weights("third")) and computed


WRITER = """
import sys, warnings, pathlib
from vit.training.feature_cache import FeatureCache
warnings.simplefilter("error")
cache = FeatureCache(pathlib.Path(sys.argv[1]))
for number in range(10**9):
    key = b"%d" % number
    assert cache.get(key) in (None, key * 500)
    cache.put(key, key * 500)
    cache.write()
    if number == 50:
        print(flush=True)
"""


@pytest.mark.slow
def test_processes_share_it_and_may_be_killed(tmp_path):
    command = [sys.executable, "-c", WRITER, str(tmp_path)]
    writers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    lines = []
    for writer in writers:
        with writer:
            lines.append(writer.stdout.readline())
            writer.kill()
    assert all(lines)
    with warnings.catch_warnings(action="error"), closing(FeatureCache(tmp_path)) as cache:
        assert all(cache.get(b"%d" % number) == b"%d" % number * 500 for number in range(51))


@pytest.mark.slow
def test_the_processes_of_torchrun_fill_one_cache(model, feature_cache, tmp_path, computed, torchrun):
    vit.save(model, tmp_path / "model")
    torch.save(PIXELS, tmp_path / "pixels.pt")
    features_of(model, PIXELS[:20:2])  # So the first process has less to do than the second.
    script = f"""
import torch, vit
from vit.training import distributed, features
with distributed.join("cpu"):
    model = vit.load({str(tmp_path / "model")!r})
    examples = features.Examples(pixels=torch.load({str(tmp_path / "pixels.pt")!r}))
    found = features.with_features(examples, features.Body(model), model.preprocessing, "auto", features.Watcher())
    torch.save(found["features"], {str(tmp_path)!r} + f"/{{distributed.rank()}}.pt")
"""
    done = torchrun("--no-python", sys.executable, "-c", script)
    assert done.returncode == 0, done.stderr
    computed.clear()
    cached = features_of(model)
    assert not computed and torch.equal(cached, uncached(model))
    assert all(torch.equal(torch.load(tmp_path / f"{rank}.pt"), cached) for rank in range(2))
