"""The tests that need a GPU, and the kernels' tests, which run natively on one."""

import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from benchmarks.cases import Case, Row
from benchmarks.report import NATIVE, ROOT, processes

SECONDS = 160


def files_to_test() -> list[Path]:
    """Only these are collected, since others import libraries that may be missing."""
    files = []
    for path in sorted((ROOT / "tests").rglob("test_*.py")):
        text = path.read_text(encoding="utf-8")
        only_compiles = "benchmarks.offline" in text  # which is the same on any machine
        if "pytest.mark.gpu" in text or (path.parent.name == "kernels" and not only_compiles):
            files.append(path)
    return files


def run_tests(files: list[Path], seconds: float = SECONDS) -> Row:
    if missing := [name for name in ("pytest", "hypothesis") if not find_spec(name)]:
        return {"summary": f"skipped, for want of {' and '.join(missing)}"}
    # -k matches folders and marks: all of tests/kernels, and of the other files what is marked `gpu`.
    command = [sys.executable, "-m", "pytest", "-v", "--tb=short", "-k", "kernels or gpu", *map(str, files)]
    if find_spec("xdist"):
        command += [f"--numprocesses={processes()}", "--dist=worksteal"]
    try:
        done = subprocess.run(command, cwd=ROOT, capture_output=True, timeout=seconds)
    except subprocess.TimeoutExpired as unfinished:
        lines = _lines(unfinished.stdout or b"")
        failed = [line for line in lines if "FAILED" in line or "ERROR" in line]
        passed = sum("PASSED" in line for line in lines)
        summary = f"unfinished after {seconds:.0f} s, with {passed} passed and {len(failed)} failed"
        raise RuntimeError("\n".join([*failed, summary])) from None

    lines = _lines(done.stderr + done.stdout)
    if done.returncode != 0:
        raise RuntimeError(
            "\n".join(line for line in lines if "PASSED" not in line and line.strip())[-20_000:]
        )
    return {"summary": lines[-1].strip("= ")}


def _lines(output: bytes) -> list[str]:
    return output.decode(errors="replace").splitlines()


def cases() -> list[Case]:
    """None where the kernels do not run on the card, since the tests would then use the interpreter."""
    return [Case("pytest", partial(run_tests, files_to_test()), limit=SECONDS + 60)] if NATIVE else []
