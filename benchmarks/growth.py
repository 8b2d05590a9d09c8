"""Time and peak memory of each workload at its own size and at ten times that. Linux only.

The peak is that of all three parties in one process, with their inputs and without compiling;
`explain` predicts it.
"""

import ctypes
import gc
import multiprocessing
import re
import sys
import timeit
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import tercet as tc
from tercet_driver import ALL, build
from workloads import WORKLOADS


def resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure(name: str, times: int) -> str:
    inputs, computation = ALL[name].inputs(times), build(ALL[name], default_type=False)
    predicted = sum(computation.explain(*inputs).memory.values())
    build(ALL[name], default_type=False)(*inputs)  # A twin leaves the kernels compiled.
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # Or the twin's memory would serve again, unseen.
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    before = resident("VmRSS") - sum(x.nbytes for x in inputs)
    seconds = min(timeit.repeat(lambda: computation(*inputs), number=1, repeat=4))
    return (
        f"{1e3 * seconds:,.1f} | {(resident('VmHWM') - before) / 1e6:,.1f} | {predicted / 1e6:,.1f}"
    )


def variance(count: int = 10**8) -> str:
    first, second, third = tc.hosts("first", "second", "third")

    @tc.computation(on=tc.replicated(first, second, third), inputs={"x": first, "y": second})
    def job(x: Any, y: Any) -> Any:
        return tc.reveal(np.var(x + y), to=third)

    x, y = np.random.default_rng(0).normal(size=(2, count))
    seconds = timeit.timeit(lambda: job(x, y), number=1)
    return (
        f"The variance of {count:.0e} values, of which each owner has {x.nbytes / 1e6:,.0f} MB: "
        f"{seconds:.1f} s, and {resident('VmHWM') / 1e6:,.0f} MB for the whole process "
        f"({sum(job.explain(x, y).memory.values()) / 1e6:,.0f} predicted)"
    )


def main() -> None:
    print("| Workload | ms | Peak, MB | Predicted | 10x: ms | Peak, MB | Predicted |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        for name in sys.argv[1:] or WORKLOADS:
            print(f"| {name} | {' | '.join(pool.map(measure, [name] * 2, [1, 10]))} |", flush=True)
        print(f"\n{pool.submit(variance).result()}")


if __name__ == "__main__":
    main()
