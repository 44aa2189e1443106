import gc
import json
import os
import subprocess
import sys
from contextlib import ExitStack
from unittest.mock import patch

import pytest
import torch
from hypothesis import HealthCheck, settings

import vit
from tests.helpers import write_class_folders
from tests.pretend import CARDS, pretend_card
from vit.checkpoints.source import DownloadError
from vit.extras import switch_off_telemetry
from vit_kernels.backends import HAS_TRITON, device_obstacle

switch_off_telemetry()
os.environ["VIT_CACHE"] = "off"  # for subprocesses too. A test that wants a cache takes `feature_cache`.

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)  # fmt: skip
settings.load_profile("seeded")

HAS_GPU = torch.cuda.is_available() and device_obstacle(torch.device("cuda")) is None
if "PYTEST_XDIST_WORKER" in os.environ:  # each worker has one core
    torch.set_num_threads(1)
    os.environ["OMP_NUM_THREADS"] = "1"


def pytest_addoption(parser):
    parser.addoption(
        "--slow", action="store_true", help="also run the tests that are marked slow, as CI does"
    )
    parser.addoption("--card", choices=CARDS, help="run the tests with this pretend card in the machine")


def pytest_configure(config):
    # This comes before the tests are imported, since some ask for the device then.
    if name := config.getoption("--card"):
        stack = ExitStack()
        stack.enter_context(pretend_card(name, interpret=False))
        config.add_cleanup(stack.close)


def pytest_collection_finish():
    """All that the tests have imported lives to the end, so the garbage collector need not look at it again."""
    gc.collect()
    gc.freeze()


def pytest_unconfigure():
    gc.unfreeze()  # Otherwise Triton's bindings would report a leak as Python exits.


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("slow: runs with --slow")
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("needs an NVIDIA GPU, Ampere or newer")
    if item.get_closest_marker("triton") and not HAS_TRITON:
        pytest.skip("needs Triton")


@pytest.fixture(autouse=True)
def fresh_torch():
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.deterministic = False, True
    torch.manual_seed(0)


@pytest.fixture(autouse=True, scope="session")
def no_default_model():
    """No test downloads the default model by accident. Without it, photos are learned from scratch."""
    with patch("vit.training.default_model.load", side_effect=DownloadError("the tests are offline")):
        yield


@pytest.fixture
def device():
    """Kernel tests run natively where they can, and in the interpreter elsewhere."""
    return torch.device("cuda" if HAS_GPU else "cpu")


@pytest.fixture(params=CARDS)
def card(request):
    """Each pretend card in turn. "auto" computes with PyTorch on it, which is quicker than the interpreter."""
    with pretend_card(request.param, interpret=False) as card:
        yield card


@pytest.fixture(params=["reference", "sdpa", pytest.param("triton", marks=pytest.mark.triton), "auto"])
def backend(request):
    return request.param


@pytest.fixture
def model_folder(tmp_path):
    """A saved classifier that is small enough to run anywhere."""
    model = vit.ViT(vit.ViTConfig(image_size=16, patch_size=8, dim=16, depth=1, heads=2, num_classes=3))
    model.labels = ["cat", "dog", "fox"]
    vit.save(model, tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def run_vit(capsys, monkeypatch):
    """Run the command in this process. The result has `status`, `out`, `err` and `json()`."""
    from vit.cli import main

    class Run:
        def __init__(self, *arguments):
            capsys.readouterr()
            monkeypatch.setattr(sys, "argv", ["vit", *map(str, arguments)])
            monkeypatch.setenv("COLUMNS", "120")
            with pytest.raises(SystemExit) as ending:
                main()
            self.status = ending.value.code
            self.out, self.err = capsys.readouterr()

        def json(self):
            return json.loads(self.out)

    return Run


@pytest.fixture
def run_python():
    """Run code in a fresh interpreter in which the modules named in `without` are not installed."""

    def run(code, without=(), **environment):
        prelude = f"import sys; sys.modules.update(dict.fromkeys({list(without)}))\n"
        done = subprocess.run(
            [sys.executable, "-c", prelude + code],
            env=os.environ | environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def loopback(monkeypatch):
    """Several processes meet on this machine."""
    if sys.platform == "win32":
        pytest.skip("the loopback interface has no fixed name there")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")


@pytest.fixture
def torchrun(loopback):
    """Run torchrun with these arguments, in two processes."""
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    command += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return lambda *more: subprocess.run([*command, *more], capture_output=True, text=True, timeout=300)


@pytest.fixture
def class_folders(tmp_path):
    """`write_class_folders`, in a folder of the test's own."""

    def make(names=("blue", "green", "red"), count=12, root="data"):
        return write_class_folders(tmp_path / root, names, count)

    return make


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    """A synthetic table of 45 patients with two photos each, in images/ beside it, and a tiny backbone."""
    from vit.course.stand_in import write_stand_in

    folder = tmp_path_factory.mktemp("stand-in")
    torch.manual_seed(0)
    vit.save(vit.create("vit_mini_32", patch_size=8, dim=16, depth=1), folder / "backbone")
    return write_stand_in(folder, patients=45, photos=2)


@pytest.fixture
def feature_cache(tmp_path, monkeypatch):
    """The folder of a cache of the test's own."""
    monkeypatch.setenv("VIT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def computed(monkeypatch):
    """It gains an item for each image whose frozen features are computed."""
    from vit.training.extractor import Extractor

    images, compute = [], Extractor._compute
    monkeypatch.setattr(Extractor, "_compute", lambda self, some: images.extend(some) or compute(self, some))
    return images


@pytest.fixture
def no_plots(monkeypatch):
    """Plots take most of a tiny run's time. The slow tests draw them."""
    monkeypatch.setattr("vit.training.run.Run.draw", lambda *arguments: None)
    monkeypatch.setattr("vit.studies.crossval.write_pictures", lambda *arguments: None)
    monkeypatch.setattr("vit.studies.audit.run.write_sheets", lambda *arguments: None)


@pytest.fixture
def own_variants(monkeypatch):
    """What the test registers, and imports as my_variant, is forgotten afterwards."""
    from vit.variants import FAMILIES, NAMED

    monkeypatch.setattr("vit.variants.registration._USERS_NAMES", set())
    monkeypatch.setattr(sys, "path", list(sys.path))
    with patch.dict(FAMILIES), patch.dict(NAMED):
        yield
    sys.modules.pop("my_variant", None)
