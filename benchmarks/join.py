"""Time a private join and a sum over its pairs, with all three parties in one process.

Each case runs in a fresh process. The time is that of the first call, from frames to the result,
and the memory is the process's peak, the frames included. Half of the keys are in both tables.
"""

import resource
import subprocess
import sys
import time

import numpy as np
import polars as pl

import tercet as tc

clinic, lab, auditor = tc.hosts("clinic", "lab", "auditor")
KEYS = {
    "integer": [pl.col("id")],
    "text": [pl.format("patient-{}", "id").alias("id")],
    "text and integer": [pl.format("site-{}", pl.col("id") % 50).alias("site"), pl.col("id")],
}


@tc.computation(on=tc.replicated(clinic, lab, auditor), inputs={"left": clinic, "right": lab})
def joined_product(left, right, on):
    both = tc.join(left, right, on=on)
    return tc.reveal(both["x"] @ both["y"], to=auditor)


def measure(keys: str, rows: int) -> None:
    rng = np.random.default_rng(0)
    left, right = (
        pl.DataFrame({"id": rng.permutation(rows) + start, name: rng.uniform(size=rows)}).select(
            *KEYS[keys], name
        )
        for name, start in (("x", 0), ("y", rows // 2))
    )
    on, start = left.columns[:-1], time.perf_counter()
    result = joined_product(left, right, on)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    expected = left.join(right, on=on).select(pl.col("x").dot("y")).item()
    np.testing.assert_allclose(result, expected, rtol=1e-7)
    print(f"| {keys} | {rows:,} | {seconds:.2f} | {peak / 1e9:.2f} |")


def main() -> None:
    print(
        "| Keys | Rows a side | Seconds | Peak memory, GB |\n| --- | --: | --: | --: |", flush=True
    )
    for keys in KEYS:
        for rows in 100_000, 1_000_000:
            subprocess.run([sys.executable, __file__, keys, str(rows)], check=True)


if __name__ == "__main__":
    measure(sys.argv[1], int(sys.argv[2])) if sys.argv[1:] else main()
