"""Time one workload on Tercet, and print one JSON line.

One call is: share the inputs, run with the range checks on, reveal to the first party.
`run.py` starts this in a fresh process with an empty kernel cache.
"""

import argparse
import json
import multiprocessing
import time
from collections.abc import Callable
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any

import numpy as np

import tercet as tc
from loopback import trial_cluster
from programs import PROGRAMS
from targets import TARGETS
from workloads import WORKLOADS, Workload

ALL = WORKLOADS | PROGRAMS
PARTIES = "first", "second", "third"
Timing = tuple[list[float], Any]  # The seconds and the result of each call.


def build(workload: Workload, default_type: bool) -> Any:
    first, second, third = tc.hosts(*PARTIES)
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


def timed(call: Callable[[], Any], calls: int, before: Callable[[], Any]) -> Timing:
    seconds, results = [], None
    for number in range(calls):
        before()
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
        if results is None:  # All at once, so that no later call pays for the heap's growth.
            results = np.ones((calls, *np.shape(result)))
        results[number] = result
    return seconds, results


def play(
    party: str, name: str, default_type: bool, calls: int, cluster: Path, barrier: Any
) -> Timing:
    """One party's process. The links stay open, and the parties start each call together."""
    computation = build(ALL[name], default_type)
    own = {
        parameter: array
        for (parameter, declared), array in zip(
            computation.inputs.items(), ALL[name].inputs(), strict=True
        )
        if declared.owner.name == party
    }
    with tc.Party(party, cluster) as member:
        return timed(lambda: member.run(computation, **own), calls, lambda: barrier.wait(300))


def over_tls(name: str, default_type: bool, calls: int) -> Timing:
    spawn = multiprocessing.get_context("spawn")
    with trial_cluster(PARTIES) as cluster, spawn.Manager() as manager, spawn.Pool(3) as pool:
        barrier = manager.Barrier(3)
        return pool.starmap(
            play, [(party, name, default_type, calls, cluster, barrier) for party in PARTIES]
        )[0]


def measure(name: str, default_type: bool, repeat: int, tls: bool) -> dict[str, Any]:
    workload = ALL[name]
    inputs = workload.inputs()
    computation = build(workload, default_type)
    if tls:
        seconds, results = over_tls(name, default_type, 1 + repeat)
    else:
        seconds, results = timed(lambda: computation(*inputs), 1 + repeat, lambda: None)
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
    parser.add_argument("workload", choices=ALL)
    parser.add_argument("--default-type", action="store_true", help="fixed(24, 30, ring=128)")
    parser.add_argument("--tls", action="store_true", help="a process for each party")
    parser.add_argument("--repeat", type=int, default=5, help="warm calls after the first")
    args = parser.parse_args()
    if args.repeat < 1:
        parser.error("--repeat must be at least 1")
    print(json.dumps(measure(args.workload, args.default_type, args.repeat, args.tls)))


if __name__ == "__main__":
    main()
