"""Processes of their own that start at once, because they are forked from one that has imported the libraries.

Those imports take most of a short test's time. None of this project's code is among them. A variable that a
library reads as it is imported comes too late. Where multiprocessing has no fork server, each process starts afresh.
"""

import gc
import multiprocessing
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

LIBRARIES = ["torch", "torch._dynamo", "matplotlib.pyplot", "pandas", "sklearn.datasets", "sklearn.metrics"]
MOST_SECONDS = 300


def run_forked(code, environments=({},)):
    """Run the code in one process for each of these sets of variables, all at once. Each gives a `CompletedProcess`."""
    multiprocessing.set_forkserver_preload(LIBRARIES)
    with tempfile.TemporaryDirectory() as scratch:
        started = []
        for number, variables in enumerate(environments):
            outputs = [Path(scratch, f"{number}.out"), Path(scratch, f"{number}.err")]
            process = multiprocessing.Process(target=_run, args=(code, os.environ | variables, outputs))
            process.start()
            started.append((process, outputs))
        return [_finished(code, process, outputs) for process, outputs in started]


def vit_command(words):
    """Code that runs `vit` with these words."""
    return f"import sys, vit.cli; sys.argv[1:] = {[str(word) for word in words]}; vit.cli.main()"


def run_as_two_processes(code):
    """With the variables that torchrun would set, and one thread each."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    shared = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
    }
    code = f"import torch; torch.set_num_threads(1)\n{code}"
    return run_forked(code, [shared | {"RANK": rank, "LOCAL_RANK": rank} for rank in ("0", "1")])


def _run(code, environment, outputs):
    gc.freeze()  # The libraries' objects need no collecting.
    os.environ.clear()
    os.environ.update(environment)
    for stream, path in zip((sys.stdout, sys.stderr), outputs):
        with path.open("wb") as file:
            os.dup2(file.fileno(), stream.fileno())
    exec(code, {"__name__": "__main__"})


def _finished(code, process, outputs):
    process.join(MOST_SECONDS)
    process.kill()
    process.join()
    return subprocess.CompletedProcess(code, process.exitcode, *(path.read_text() for path in outputs))
