"""Time fused float expressions beside numexpr, on as many threads, and NumPy.

Each call makes a new result. numexpr is called through its compiled `NumExpr` object, which is
quicker than `evaluate`. A figure is the best of many calls, taken in turns.
"""

import argparse
import functools
import statistics
import time
from collections.abc import Callable

import numexpr
import numpy as np

from tercet import expr
from tercet.expr import _1, _2, _3
from tercet.native.threads import thread_count

# One text serves all three. Constants are whole, so that numexpr stays in single precision.
CASES = [
    ("a * b + c", "dense"),
    ("2 * a + 3 * b - a * c", "dense"),
    ("((3 * a + 2) * a - 5) * a + 1", "dense"),
    ("sqrt(a * a + b * b) / c", "dense"),
    ("where(a > b, a - b, c)", "dense"),
    ("exp(-a * a) * b + log(c)", "dense"),
    ("sin(a) ** 2 + cos(b) ** 2", "dense"),
    ("tanh(a * b + c)", "dense"),
    ("a ** b", "dense"),
    ("(a - b) / c", "row and column"),
    ("exp(a - b) * c", "row and column"),
    ("a * b + c", "every other"),
    ("a * b + c", "b transposed"),
]
TREE_NAMES = vars(expr) | {"a": _1, "b": _2, "c": _3, "where": lambda c, a, b: expr.select(a, b, c)}
TURNS = 4


def operands(layout: str, size: int, dtype: str) -> dict[str, np.ndarray]:
    def fill(*shape: int) -> np.ndarray:
        return random.random(shape, dtype) + 0.5

    random = np.random.default_rng(0)
    columns = 10 ** (len(str(size)) // 2)
    rows = size // columns
    if layout == "row and column":
        return {"a": fill(rows, columns), "b": fill(columns), "c": fill(rows, 1)}
    if layout == "b transposed":
        return {"a": fill(rows, columns), "b": fill(columns, rows).T, "c": fill(rows, columns)}
    step = 2 if layout == "every other" else 1
    return {name: fill(size * step)[::step] for name in "abc"}


def best_time(call: Callable[[], object], seconds: float) -> float:
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < 2 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(text: str, arrays: dict[str, np.ndarray], seconds: float) -> list[float]:
    """Tercet, numexpr and NumPy, each with its expression parsed beforehand."""
    code, dtype = compile(text, "<case>", "eval"), arrays["a"].dtype
    used = [arrays[name] for name in "abc" if name in code.co_names]
    peer = numexpr.evaluate(text, arrays)
    kind = numexpr.necompiler.getType(arrays["a"])
    program = numexpr.NumExpr(text, [(name, kind) for name in "abc" if name in code.co_names])
    calls = [
        functools.partial(expr.map, eval(code, dict(TREE_NAMES)), *used),
        functools.partial(program, *used, ex_uses_vml=numexpr.use_vml),
        functools.partial(eval, code, dict(vars(np)), arrays),
    ]
    tolerance = 64 * np.finfo(dtype).eps
    for call in calls:
        result = call()
        if result.dtype != dtype or not np.allclose(result, peer, tolerance, tolerance):
            raise SystemExit(f"the results of {text} in {dtype} differ")
    turns = [[best_time(call, seconds / TURNS) for call in calls] for _ in range(TURNS)]
    return [min(times) for times in zip(*turns, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--powers", type=int, nargs="+", default=range(3, 8), help="sizes, as 10^k")
    parser.add_argument("--seconds", type=float, default=0.1, help="to spend on each figure")
    options = parser.parse_args()
    numexpr.set_num_threads(thread_count())
    print(f"{thread_count()} threads, numexpr {numexpr.__version__}, NumPy {np.__version__}\n")
    print(
        "| Expression | Layout | Type | Elements | Tercet, us | numexpr, us | NumPy, us "
        "| numexpr / Tercet | NumPy / Tercet |\n| --- | --- | --- |" + " --: |" * 6
    )
    ratios: dict[str, dict[str, float]] = {"numexpr": {}, "NumPy": {}}
    for text, layout in CASES:
        for dtype in ("float32", "float64"):
            for power in options.powers:
                own, *peers = measure(text, operands(layout, 10**power, dtype), options.seconds)
                case = [f"`{text}`", layout, dtype, f"1e{power}"]
                for found, peer in zip(ratios.values(), peers, strict=True):
                    found[", ".join(case)] = peer / own
                cells = [f"{x * 1e6:,.1f}" for x in (own, *peers)]
                cells += [f"{x / own:.2f}" for x in peers]
                print(f"| {' | '.join(case + cells)} |", flush=True)
    print("\n| Speed over | Geometric mean | Worst | Worst case |\n| --- | --: | --: | --- |")
    for name, found in ratios.items():
        mean, worst = statistics.geometric_mean(found.values()), min(found, key=found.__getitem__)
        print(f"| {name} | {mean:.2f} | {found[worst]:.2f} | {worst} |")


if __name__ == "__main__":
    main()
