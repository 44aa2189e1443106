import subprocess
from types import SimpleNamespace

import pytest
import torch

from tests.pretend import pretend_card
from vit.devices import choose_device, choose_precision
from vit.diagnosis import runs_on

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
CPU, CUDA = torch.device("cpu"), torch.device("cuda")


@pytest.fixture
def no_cuda(monkeypatch):
    """PyTorch finds no card. Call the result with what nvidia-smi prints, or with how it fails."""

    def driver_says(answer):
        def run(*_, **__):
            if isinstance(answer, Exception):
                raise answer
            return SimpleNamespace(stdout=answer)

        monkeypatch.setattr(subprocess, "run", run)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return driver_says


@pytest.mark.parametrize("kind, dtype", [("H100", torch.bfloat16), ("T4", torch.float16)])
def test_auto_takes_the_card_and_its_half_precision(kind, dtype):
    with pretend_card(kind):
        assert (choose_device(), choose_device("cpu")) == (CUDA, CPU)
        assert choose_precision("auto", CUDA) == dtype
        assert choose_precision("auto", CPU) == choose_precision("fp32", CUDA) == torch.float32


def test_a_card_without_tensor_cores_gets_fp32():
    with pretend_card(capability=(6, 1), built_for=("sm_60",)):
        assert choose_precision("auto", choose_device()) == torch.float32


@pytest.mark.parametrize("failure", [FileNotFoundError(), subprocess.CalledProcessError(9, "nvidia-smi")])
def test_a_machine_without_a_card_hears_nothing(failure, no_cuda):
    no_cuda(failure)
    assert choose_device() == CPU
    with pytest.raises(ValueError, match="finds no NVIDIA GPU"):
        choose_device("cuda")


@pytest.mark.parametrize(
    "cuda, cure", [(None, "without CUDA.*RTX 3060.*cu130"), ("13.0", "RTX 3060.*driver")]
)
def test_a_card_that_pytorch_cannot_see_gets_the_cure(cuda, cure, no_cuda, monkeypatch):
    no_cuda("NVIDIA GeForce RTX 3060\n")
    monkeypatch.setattr(torch.version, "cuda", cuda)
    with pytest.warns(UserWarning, match=cure):
        assert choose_device() == CPU
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert choose_device() == CPU


def test_a_card_without_code_gets_the_cure():
    with pretend_card(name="GTX 1080", capability=(6, 1)):
        with pytest.warns(UserWarning, match=r"running on the CPU.*GTX 1080 \(sm_61\).*cu126"):
            assert choose_device() == CPU
        with pytest.raises(ValueError, match=r"cannot use cuda.*cu126"):
            choose_device("cuda")


@pytest.mark.parametrize(
    "code, serves, does_not",
    [
        ("sm_86", [(8, 6), (8, 9)], [(8, 0), (9, 0), (7, 5)]),
        ("sm_120", [(12, 0), (12, 1)], [(10, 0), (13, 0)]),
        ("compute_86", [(8, 6), (9, 0), (12, 0)], [(8, 0)]),
        ("sm_100a", [(10, 0)], [(10, 3)]),
        ("compute_100f", [(10, 0), (10, 3)], [(12, 0)]),
    ],
)
def test_which_cards_a_build_serves(code, serves, does_not):
    assert [card for card in serves + does_not if runs_on(code, card)] == serves


@pytest.mark.triton
def test_a_missing_compiler_gets_the_cure_and_keeps_the_card():
    with pretend_card(has_compiler=False), pytest.warns(UserWarning, match="gcc python3-dev"):
        assert choose_device() == CUDA


def test_mps_is_given_where_there_is_one(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert choose_precision("auto", choose_device("mps")) == torch.float32
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(ValueError, match="no Apple GPU"):
        choose_device("mps")


def test_bad_names():
    with pretend_card(count=2):
        assert choose_device("cuda:1") == torch.device("cuda", 1)
        for name, cause in [("gpu", "choose from"), ("cuda:-1", "choose from"), ("cuda:2", "finds 2 GPU")]:
            with pytest.raises(ValueError, match=cause):
                choose_device(name)
    with pytest.raises(ValueError, match="auto, fp32, bf16, fp16"):
        choose_precision("half", CPU)
