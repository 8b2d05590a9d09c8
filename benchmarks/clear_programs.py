"""Time wholly clear programs beside IREE and NumPy, from NumPy arrays to NumPy arrays.

Needs `pip install iree-base-compiler iree-base-runtime`. IREE is compiled for this processor, and
its faster driver counts, with or without threads. The exit status is 1 if a result is wrong.
"""

import statistics
import sys
import timeit
from collections.abc import Callable
from typing import Any

import iree.compiler
import iree.runtime
import numpy as np

import tercet as tc

SIZES = (10**3, 10**4, 10**5, 10**6, 10**7)
# Each program as NumPy, and as the body of a loop in MLIR, where %cK is the constant K.
PROGRAMS: dict[str, tuple[Callable[..., Any], str]] = {
    "polynomial": (
        lambda x, y: (x * 2 + y) * x - y * 3,
        "arith.mulf %x, %c2; arith.addf %0, %y; arith.mulf %1, %x; arith.mulf %y, %c3;"
        "arith.subf %2, %3",
    ),
    "distance": (
        lambda x, y: np.sqrt(x * x + y * y) / (abs(y) + 1),
        "arith.mulf %x, %x; arith.mulf %y, %y; arith.addf %0, %1; math.sqrt %2; math.absf %y;"
        "arith.addf %4, %c1; arith.divf %3, %5",
    ),
    "gate": (
        lambda x, y: np.tanh(x) / (1 + np.exp(-y)),
        "math.tanh %x; arith.negf %y; math.exp %1; arith.addf %2, %c1; arith.divf %0, %3",
    ),
    "softplus": (
        lambda x, y: np.maximum(np.log(1 + np.exp(x)), np.sin(y)),
        "math.exp %x; arith.addf %0, %c1; math.log %1; math.sin %y; arith.maximumf %2, %3",
    ),
}


def mlir(body: str, size: int) -> str:
    tensor, each = f"tensor<{size}xf32>", "affine_map<(i) -> (i)>"
    steps = [f"%c{k} = arith.constant {k}.0 : f32" for k in (1, 2, 3)]
    steps += [f"%{k} = {step} : f32" for k, step in enumerate(body.split(";"))]
    return f"""func.func @run(%a: {tensor}, %b: {tensor}) -> {tensor} {{
      %empty = tensor.empty() : {tensor}
      %result = linalg.generic
        {{indexing_maps = [{each}, {each}, {each}], iterator_types = ["parallel"]}}
        ins(%a, %b : {tensor}, {tensor}) outs(%empty : {tensor}) {{
        ^bb0(%x: f32, %y: f32, %unused: f32):
          {" ".join(steps)}
          linalg.yield %{body.count(";")} : f32
      }} -> {tensor}
      return %result : {tensor}
    }}"""


def iree_calls(body: str, size: int) -> list[Callable[..., Any]]:
    options = ["--iree-llvmcpu-target-cpu=host", "--iree-opt-level=O3"]
    binary = iree.compiler.compile_str(
        mlir(body, size), target_backends=["llvm-cpu"], extra_args=options
    )
    modules = (
        iree.runtime.load_vm_flatbuffer(binary, driver=x) for x in ("local-sync", "local-task")
    )
    return [lambda x, y, run=module.run: run(x, y).to_host() for module in modules]


def best(call: Callable[..., Any], arrays: Any, expected: Any) -> float:
    if not np.allclose(call(*arrays), expected, rtol=1e-4, atol=1e-5):
        sys.exit("a result is wrong")
    number = max(1, 10**6 // (expected.size + 10**4))
    return min(timeit.repeat(lambda: call(*arrays), number=number, repeat=9)) / number


def main() -> None:
    (host,) = tc.hosts("host")
    print("| Program | Elements | Tercet, µs | IREE, µs | NumPy, µs | IREE / Tercet |")
    print("|---|--:|--:|--:|--:|--:|")
    ratios = []
    for name, (function, body) in PROGRAMS.items():
        compiled = tc.computation(on=host, inputs={"x": host, "y": host})(function)
        for size in SIZES:
            arrays = np.random.default_rng(0).standard_normal((2, size), np.float32)
            arrays, expected = tuple(arrays), function(*arrays)
            ours, plain = (best(call, arrays, expected) for call in (compiled, function))
            theirs = min(best(call, arrays, expected) for call in iree_calls(body, size))
            ratios.append(theirs / ours)
            times = " | ".join(f"{1e6 * seconds:,.1f}" for seconds in (ours, theirs, plain))
            print(f"| {name} | {size:,} | {times} | {ratios[-1]:.2f} |", flush=True)
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}, worst {min(ratios):.2f}")


if __name__ == "__main__":
    main()
