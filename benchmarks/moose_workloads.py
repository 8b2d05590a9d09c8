"""Run Moose's two published workloads through `tercet.moose`, and check them against NumPy.

Moose's times are from three machines of 36 processors each, and leave out tracing and compiling.
Here all three parties run in one process. A warm call traces again, shares, runs and reveals; the
first call also compiles.
"""

import argparse
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import tercet as tc
import tercet.moose as pm

ROLES = ["alice", "bob", "carole"]
alice, bob, carole = players = [pm.host_placement(name) for name in ROLES]
replicated = pm.replicated_placement("replicated", players)
mirrored = pm.mirrored_placement("mirrored", players)
RATE, MOMENTUM = 0.1, 0.9


class Workload(NamedTuple):
    name: str
    published: float  # Seconds.
    computation: Any
    arguments: dict[str, Any]
    expected: list[Any]


def product(size: int = 1000) -> Workload:
    """Moose multiplies ones by the identity. The cost is the same for any values."""
    fixed = pm.fixed(8, 27)

    @pm.computation
    def dot(x: pm.Argument(alice, pm.float64), y: pm.Argument(bob, pm.float64)):
        x, y = pm.cast(x, fixed, alice), pm.cast(y, fixed, bob)
        return pm.cast(pm.dot(x, y, replicated), pm.float64, carole)

    x, y = np.random.default_rng(0).uniform(-1, 1, (2, size, size))
    return Workload(f"{size} x {size} product", 5.910, dot, {"x": x, "y": y}, [x @ y])


def descend(
    batches: list[tuple[Any, Any]],
    weights: Any,
    bias: Any,
    ops: Any,
    number: Callable[..., Any],
    size: int,
) -> tuple[Any, Any]:
    """One epoch of logistic regression with momentum, in the ops of Moose or of NumPy."""
    rate, momentum, per_row = map(number, [RATE, MOMENTUM, 1 / size])
    velocity = None
    for x, y in batches:
        errors = ops.sigmoid(x @ weights + bias) - y
        gradient = ops.transpose(x) @ errors * per_row, ops.mean(errors, 0)
        if velocity is not None:
            gradient = tuple(v * momentum + g for v, g in zip(velocity, gradient, strict=True))
        velocity = gradient
        weights, bias = weights - velocity[0] * rate, bias - velocity[1] * rate
    return weights, bias


def training(steps: int = 100, batch: int = 512, features: int = 100) -> Workload:
    fixed, rows = pm.fixed(24, 40), [slice(k * batch, (k + 1) * batch) for k in range(steps)]
    zeros = np.zeros((features, 1)), np.zeros(1)

    @pm.computation
    def train(x: pm.Argument(alice, pm.float64), y: pm.Argument(bob, pm.float64)):
        def number(value: Any) -> Any:
            return pm.constant(value, fixed, placement=mirrored)

        x, y = pm.cast(x, fixed, alice), pm.cast(y, fixed, bob)
        with replicated:
            batches = [(x[part, :], y[part, :]) for part in rows]
            model = descend(batches, *map(number, zeros), pm, number, batch)
        return [pm.cast(part, pm.float64, bob) for part in model]

    generator = np.random.default_rng(0)
    x = generator.standard_normal((steps * batch, features))
    y = generator.integers(0, 2, (steps * batch, 1)).astype(np.float64)
    clear = SimpleNamespace(sigmoid=tc.sigmoid, transpose=np.transpose, mean=np.mean)
    expected = descend([(x[part], y[part]) for part in rows], *zeros, clear, float, batch)
    name = f"Logistic regression, {steps} steps of {batch} x {features}"
    return Workload(name, 20.819, train, {"x": x, "y": y}, list(expected))


def row_of(workload: Workload, repeats: int) -> str:
    runtime, seconds, error = pm.LocalMooseRuntime(ROLES), [], 0.0
    for _ in range(1 + repeats):
        start = time.perf_counter()
        outputs = runtime.evaluate_computation(workload.computation, workload.arguments)
        seconds.append(time.perf_counter() - start)
        for k, expected in enumerate(workload.expected):
            np.testing.assert_allclose(outputs[f"output_{k}"], expected, rtol=0, atol=1e-5)
            error = max(error, abs(outputs[f"output_{k}"] - expected).max())
    warm = min(seconds[1:])
    times = f"{workload.published:.1f} | {seconds[0]:.2f} | {warm:.2f}"
    return f"| {workload.name} | {times} | {workload.published / warm:.1f} | {error:.1e} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--repeats", type=int, default=3, help="warm calls, of which the best counts"
    )
    repeats = max(parser.parse_args().repeats, 1)
    print("| Workload | Moose as published, s | First call, s | Warm, s | Moose / warm | Error |")
    print("|---|--:|--:|--:|--:|--:|")
    for workload in product, training:
        print(row_of(workload(), repeats), flush=True)


if __name__ == "__main__":
    main()
