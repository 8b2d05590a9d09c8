"""Time every function on secrets at several sizes, to find cliffs. Prints microseconds a call.

The calls are those of the table that the tests run. Inputs come from outside the three, so every
operand is a full secret. A size is the number of elements of a vector, or of an odd-shaped matrix.
"""

import argparse
import math
import re
import sys
import timeit
from pathlib import Path
from typing import Any

import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
import operations
from cases import with_signature
from support import computation_of

LAYOUTS = operations.rows(
    operations.CLOSE,
    """
    m * v; m * v[:, None]; m.T * s; m[::2, ::3] * s[1::2, :1].sum(); m < v[:, None]
    np.sum(m * s, 0); np.max(m.T, 1)
    np.max(m, 0); np.argmax(m, 0); np.cumsum(m, 0); np.var(m, 0); np.sort(m, 0); tc.softmax(m, 0)
    np.sum(x * y); np.max(x); np.var(x); np.cumsum(x); np.sort(x); np.sum(p); tc.shuffle(m)
    m.reshape(-1, 1, 1) @ s.reshape(-1, 1, 1); v @ m; m[:, :3].T @ s[:, :3]; (m > 0).T & (s > 0)
    """,
)
CUBIC = re.compile("solve|inv\\(|cholesky|power\\(m|cov|corrcoef|matmul\\(m, s|einsum")


def operands(size: int) -> dict[str, Any]:
    generator, order = np.random.default_rng(0), math.isqrt(size) | 1
    arrays = {name: generator.uniform(0.5, 2, size + 1) for name in "xy"}
    arrays |= {name: generator.integers(1, 9, size + 1, np.int32) for name in "ijk"}
    arrays |= {name: generator.random(size + 1) < 0.5 for name in "pq"}
    return arrays | operations.tensors(operations.DEFAULT, max(order, 5))


def timed(row: Any, arrays: dict[str, Any]) -> str:
    def function(*args: Any) -> Any:
        return operations.evaluated(row.call, dict(zip(row.operands, args, strict=True)))

    function = with_signature(function, row.operands)
    computation = computation_of(function)
    inputs = [arrays[name] for name in row.operands]
    first = timeit.timeit(lambda: computation(*inputs), number=1)
    seconds = min(timeit.repeat(lambda: computation(*inputs), number=1, repeat=1 + 4 * (first < 3)))
    return (
        f"{1e6 * seconds:,.0f} | {1e9 * seconds / max(computation.explain(*inputs).bytes, 1):.1f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only calls that match it")
    parser.add_argument("--sizes", type=float, nargs="+", default=[10, 1e3, 1e5])
    args = parser.parse_args()
    sizes = {int(size): operands(int(size)) for size in args.sizes}
    print(f"| Call | {' | '.join(f'{size:,} | ns a byte sent' for size in sizes)} |")
    print(f"|---|{'--:|' * 2 * len(sizes)}")
    for row in (*operations.TABLE, *LAYOUTS):
        if re.search(args.pattern, row.call) and not re.search(
            "split|_from|np.can|np.reshape", row.call
        ):
            cells = (
                " | " if size > 10**5 and CUBIC.search(row.call) else timed(row, arrays)
                for size, arrays in sizes.items()
            )
            print(f"| `{row.call}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
