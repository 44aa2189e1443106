"""The pretend card must refuse what a real one refuses, and nothing else."""

import copy
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.helpers import small_vit
from tests.pretend import pretend_card
from vit_kernels import attention


class CpuTensorInBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return grad * torch.ones(4)


def read_while_capturing(x):
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        x.sum().item()


MISTAKES = {
    "mixed devices": (lambda x: x + torch.ones(4), "same device"),
    "a view is on the card too": (lambda x: torch.cat([x.detach()[1:], torch.ones(2)]), "same device"),
    "a model left on the CPU": (lambda x: torch.nn.Linear(4, 2)(x), "same device"),
    "in a backward pass": (
        lambda x: CpuTensorInBackward.apply(x.requires_grad_()).sum().backward(),
        "same device",
    ),
    "numpy": (lambda x: x.numpy(), "to numpy"),
    "numpy's own conversion": (np.asarray, "to numpy"),
    "a CPU generator": (lambda x: torch.rand(2, device=x.device, generator=torch.Generator()), "generator"),
    "the card's indices into a CPU tensor": (lambda x: torch.ones(4)[x.long()], "indices should be"),
    "CPU values put by index": (lambda x: x.__setitem__(x.long(), torch.ones(4)), "same device"),
    "a product of integers": (lambda x: x.long() @ x.long(), "not implemented"),
    "pinning the card's memory": (lambda x: x.pin_memory(), "cannot pin"),
    "a read inside a CUDA graph": (read_while_capturing, "capturing"),
}


@pytest.mark.parametrize("mistake, message", MISTAKES.values(), ids=MISTAKES)
def test_mistakes_are_refused(mistake, message):
    with pretend_card(), pytest.raises((RuntimeError, TypeError), match=message):
        mistake(torch.ones(4, device="cuda"))


WAITS = {
    "item": (lambda x: x[0].item(), 1),
    "if": (lambda x: bool(x.any()), 1),
    "a copy back": (lambda x: x.cpu().numpy(), 1),
    "a blocking copy": (lambda x: torch.ones(4).to(x), 1),
    "a list of numbers": (lambda x: x.new_tensor([1.0]), 1),
    "a list of indices": (lambda x: x[[0, 2]], 1),
    "CPU indices": (lambda x: x[torch.arange(2)], 1),
    "a mask": (lambda x: x[x > 0], 1),
    "a pinned copy": (lambda x: torch.ones(4).pin_memory().to(x.device, non_blocking=True), 0),
    "the card's indices": (lambda x: x[x.long()], 0),
    "a CPU number": (lambda x: x * torch.tensor(2.0), 0),
}


@pytest.mark.parametrize("action, count", WAITS.values(), ids=WAITS)
def test_waiting_is_counted_by_line(action, count):
    with pretend_card() as card:
        action(torch.ones(4, device="cuda"))
    line = f"tests/devices/test_pretend_card.py:{action.__code__.co_firstlineno}"
    assert card.syncs == ({line: count} if count else {})


def test_a_model_gives_the_cpus_values_and_gradients(card):
    model, images = small_vit(), torch.randn(2, 3, 16, 16)
    moved = copy.deepcopy(model).to("cuda")
    for each, inputs in [(model, images), (copy.deepcopy(moved), images.cuda()), (moved, images.cuda())]:
        each(inputs).square().sum().backward()
    assert moved.cls_token.grad.device == torch.device("cuda", 0) and model.cls_token.grad.is_cpu
    torch.testing.assert_close(moved.cls_token.grad.cpu(), model.cls_token.grad)


def test_autocast_reaches_the_cards_tensors(card):
    x = torch.ones(2, 2, device="cuda")
    with torch.autocast("cuda", torch.float16):
        assert (x @ x).dtype == torch.get_autocast_dtype("cuda") == torch.float16


def test_memory_is_counted_and_runs_out():
    with pretend_card(free_memory=1000):
        x = torch.zeros(200, device="cuda")
        assert torch.cuda.mem_get_info()[0] == 200
        with pytest.raises(torch.OutOfMemoryError):
            x + 1
        del x
        assert (torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()) == (0, 800)


@pytest.mark.triton
@pytest.mark.parametrize(
    "name, interpret, kernels",
    [("H100", True, {"one_tile.forward", "one_tile.backward"}), ("H100", False, set()), ("T4", True, set())],
)
def test_launches_are_counted_by_name(name, interpret, kernels):
    with pretend_card(name, interpret=interpret) as card:
        qkv = torch.ones(1, 5, 3, 1, 16, dtype=torch.float16, device="cuda", requires_grad=True)
        out = attention(qkv)
        out.sum().backward()
        assert out.is_cuda and out.eq(1).all() and qkv.grad[:, :, 2].eq(1).all()
    assert card.launches == dict.fromkeys(kernels, 1)


def test_a_card_takes_the_place_of_an_earlier_one():
    with pretend_card("H100") as outer:
        with pretend_card("T4") as inner:
            assert torch.ones(1).cuda().is_cuda and torch.cuda.get_device_name() == inner.name
        assert torch.ones(1, device="cuda").is_cuda and torch.cuda.get_device_name() == outer.name
    assert (inner.syncs.total(), outer.syncs.total()) == (1, 0)


def test_leaving_puts_everything_back():
    before = torch.cuda.is_available, torch.compile, torch.autocast.__init__
    with pytest.raises(KeyError), pretend_card():
        raise KeyError
    assert (torch.cuda.is_available, torch.compile, torch.autocast.__init__) == before


@pytest.mark.slow
def test_a_whole_process(tmp_path, monkeypatch):
    code = "import sys, torch\nprint(torch.cuda.get_device_name(), sys.argv[1:], torch.ones(1).cuda().device)"
    (tmp_path / "ask.py").write_text(code)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    command = [sys.executable, "-m", "tests.pretend", "--card", "T4", "--syncs", "-m", "ask", "--card", "x"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert done.stdout == "Pretend T4 ['--card', 'x'] cuda:0\n" and "ask.py:2" in done.stderr
