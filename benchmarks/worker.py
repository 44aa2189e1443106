"""Calls in another process, which is replaced when one goes wrong.

A kernel that hangs cannot be interrupted, and after an illegal memory access every CUDA call of that
process fails. Only a new process is sure to start clean, with all of the card's memory.
"""

import multiprocessing
import os
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

Call = Callable[[], Any]


class CallError(Exception):
    """The call raised an exception, or its process died. The last line of the message is the cause."""


class Worker:
    """`prepare` is called first in each new process."""

    def __init__(self, prepare: Call | None = None) -> None:
        self.prepare = prepare
        self.process: Any = None

    def call(self, call: Call, seconds: float) -> Any:
        """The result of `call()`, or else a CallError or a TimeoutError."""
        if self.process is None:
            self._start()
        try:
            self.connection.send(call)
            answer = self.connection.recv() if self.connection.poll(max(0, seconds)) else None
        except (EOFError, OSError):
            answer = False, "the process died"
        if answer is None:
            self.close()
            raise TimeoutError(f"no result after {seconds:.0f} s")
        succeeded, result = answer
        if not succeeded:
            self.close()
            raise CallError(result)
        return result

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
        self.connection, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, self.prepare))
        process.start()
        theirs.close()  # so that our end notices when the process dies
        self.process = process

    def close(self) -> None:
        """End the process and all that it started. The next call starts a new one."""
        if self.process is None:
            return
        if sys.platform != "win32":
            with suppress(ProcessLookupError, PermissionError):  # The group is gone, or not yet made.
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.join(timeout=10)
        self.connection.close()
        self.process = None


def _serve(connection: Any, prepare: Call | None) -> None:
    if sys.platform != "win32":
        os.setsid()  # a group of its own, to which its compilers and test processes belong too
    if prepare:
        prepare()
    with suppress(EOFError, ConnectionError):  # The runner has gone.
        while True:
            call = connection.recv()
            try:
                answer = True, call()
            except Exception:
                answer = False, traceback.format_exc(limit=-4).strip()
            connection.send(answer)
