"""`make bench`: the speed benchmarks that need no data, the weightiest first, for at most eight minutes."""

import subprocess
import sys
import time
from importlib.util import find_spec

SECONDS = 470
QUESTIONS = [
    "attention",
    "depthwise",
    "whole_model",
    "sweep",
    *(["registers"] if find_spec("triton") else []),
]

if __name__ == "__main__":
    deadline = time.monotonic() + SECONDS
    for index, question in enumerate(QUESTIONS):
        try:
            command = [sys.executable, "-m", f"benchmarks.{question}"]
            subprocess.run(command, check=True, timeout=deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            print(
                f"Out of time. Left to run, with python -m benchmarks.NAME: {', '.join(QUESTIONS[index:])}."
            )
            print("What was compiled is cached, so a second `make bench` gets further.")
            break
    subprocess.run([sys.executable, "-m", "benchmarks.page"], check=True)
