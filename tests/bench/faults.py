"""Cases for a worker process. This file imports no PyTorch, so the process starts at once."""

import os
import subprocess
import sys
import threading
from pathlib import Path

spoilt = False  # as a CUDA context is after an illegal memory access


def succeed():
    if spoilt:
        raise RuntimeError("CUDA error: an illegal memory access was encountered")
    return {"process": os.getpid()}


def spoil():
    global spoilt
    spoilt = True
    succeed()


def crash():
    os._exit(1)


def hang():
    threading.Event().wait()


def fail_once(marker):
    if not Path(marker).exists():
        Path(marker).touch()
        raise MemoryError("out of memory")
    return succeed()


def leave_a_child(lock):
    """Starts a process that holds a lock for as long as it lives, and fails."""
    code = (
        f"import filelock, time; held = filelock.FileLock({lock!r}); held.acquire(); print(); time.sleep(99)"
    )
    child = subprocess.Popen([sys.executable, "-u", "-c", code], stdout=subprocess.PIPE)
    child.stdout.readline()
    raise RuntimeError("failed with a child")


def write(path):
    Path(path).write_text(str(os.getpid()))


def list_folder(path):
    return {"names": sorted(file.name for file in Path(path).iterdir())}
