"""Time the example's first call in a fresh process, with an empty kernel cache and a warm one."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parent.parent / "examples" / "breast_cancer"
JOB = ["job.py:train", "a=clinic.csv", "b=lab.csv", "y=labels.csv"]
FIRST_CALL = """
import time
import numpy as np
from job import train
inputs = [np.loadtxt(f"{n}.csv", delimiter=",", skiprows=1) for n in ("clinic", "lab", "labels")]
start = time.perf_counter()
train(*inputs)
print(time.perf_counter() - start)
"""


def run_python(arguments: list[str], scratch: str) -> str:
    environment = os.environ | {"TERCET_CACHE": f"{scratch}/cache"}
    return subprocess.check_output(
        [sys.executable, *arguments], cwd=EXAMPLE, env=environment, text=True
    )


def from_python(scratch: str) -> float:
    return float(run_python(["-c", FIRST_CALL], scratch))


def from_command_line(scratch: str) -> float:
    start = time.perf_counter()
    run_python(["-m", "tercet", "run", *JOB, "--out", f"{scratch}/out"], scratch)
    return time.perf_counter() - start


def main() -> None:
    print("| First call of the example | Empty cache, s | Warm cache, s |\n| --- | --: | --: |")
    for title, measure in [
        ("From Python, the call alone", from_python),
        ("`tercet run`, the whole process", from_command_line),
    ]:
        with tempfile.TemporaryDirectory() as scratch:
            empty, warm = measure(scratch), measure(scratch)
        print(f"| {title} | {empty:.2f} | {warm:.2f} |", flush=True)


if __name__ == "__main__":
    main()
