"""Which GPU each of torchrun's processes takes. NCCL itself needs real cards."""

from unittest.mock import Mock

import pytest
import torch

from tests.pretend import pretend_card
from vit.training import distributed


@pytest.fixture
def second_of_two(monkeypatch):
    """This process is torchrun's second. The result stands in for `init_process_group`."""
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    monkeypatch.setattr(torch.distributed, "destroy_process_group", Mock())
    monkeypatch.setattr(torch.distributed, "init_process_group", start := Mock())
    return start


def test_nccl_is_told_which_gpu_is_ours(second_of_two):
    with pretend_card(count=2), distributed.join("auto") as device:
        assert device == torch.device("cuda", 1)
    second_of_two.assert_called_once_with("nccl", device_id=device)


@pytest.mark.parametrize(
    "count, device, cure", [(1, "auto", "--nproc-per-node 1"), (2, "cuda:0", "--device cuda ")]
)
def test_processes_do_not_share_a_gpu(count, device, cure, second_of_two, run_vit, tmp_path):
    with pretend_card(count=count):
        run = run_vit("train", "digits", "--out", tmp_path / "run", "--device", device)
    assert run.status == 1 and len(run.err.splitlines()) == 1 and cure in run.err
