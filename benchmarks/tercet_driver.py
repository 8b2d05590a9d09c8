"""Time one workload on Tercet, all three parties in this process, and print one JSON line.

One call is: share the inputs, run with the range checks on, reveal to the first party.
`run.py` starts this in a fresh process with an empty kernel cache.
"""

from __future__ import annotations

import argparse
import json
import time
from inspect import Parameter, Signature
from typing import Any

import numpy as np

import tercet as tc
from targets import TARGETS
from workloads import WORKLOADS, Workload


def build(workload: Workload, default_type: bool) -> Any:
    first, second, third = tc.hosts("first", "second", "third")
    options = {} if default_type else {"dtype": tc.fixed(8, 18, ring=64)}
    inputs = {
        f"input_{index}": tc.Input(second if index else first, bound=bound)
        for index, bound in enumerate(workload.bounds)
    }
    signature = Signature([Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in inputs])

    def program(*args: Any, **kwargs: Any) -> Any:
        tensors = signature.bind(*args, **kwargs).args
        return tc.reveal(workload.function(np, tc.sigmoid, *tensors), to=first)

    # Owners are declared by parameter name, and workloads differ in their number of inputs.
    program.__signature__ = signature
    return tc.computation(on=tc.replicated(first, second, third, **options), inputs=inputs)(program)


def measure(name: str, default_type: bool, repeat: int) -> dict[str, Any]:
    workload = WORKLOADS[name]
    inputs = workload.inputs()
    computation = build(workload, default_type)
    seconds, results = [], []
    for _ in range(1 + repeat):
        start = time.perf_counter()
        result = computation(*inputs)
        seconds.append(time.perf_counter() - start)
        results.append(np.array(result, dtype=float))
    # Only now: NumPy's matmul threads keep spinning for a while, and would slow the timed calls.
    expected = workload.expected(inputs)
    fractional = 30 if default_type else 18
    explanation = computation.explain(*inputs)
    return {
        "first_s": seconds[0],
        "best_s": min(seconds[1:]),
        "rounds": int(explanation.rounds),
        "bytes": int(explanation.bytes),
        "max_abs_error": float(np.abs(np.array(results) - expected).max()),
        "correct": all(TARGETS[name].accepts(result, expected, fractional) for result in results),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--default-type", action="store_true", help="fixed(24, 30, ring=128)")
    parser.add_argument("--repeat", type=int, default=5, help="warm calls after the first")
    args = parser.parse_args()
    if args.repeat < 1:
        parser.error("--repeat must be at least 1")
    try:
        report = measure(args.workload, args.default_type, args.repeat)
    except tc.TraceError as error:
        report = {"not_compiled": str(error)}
    print(json.dumps(report))


if __name__ == "__main__":
    main()
