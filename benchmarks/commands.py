"""Time each command as a whole process, at several sizes. Prints seconds and peak memory.

A size is the number of cells in the input, which has ten columns unless it is called wide. The job
sums the columns at their owner, so that the time is the command's own and not a protocol's; only
`predict` and the large result share every cell. Below 1e6 cells, a first run warms the caches.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from multiprocessing import get_context
from pathlib import Path

from loopback import trial_cluster

PARTIES = ("client", "owner", "helper")
JOB = """\
import tercet as tc

client, owner, helper = tc.hosts("client", "owner", "helper")
job = tc.computation(on=tc.replicated(client, owner, helper), inputs={"x": client})
sums = job(lambda x: tc.reveal(tc.share(x.sum(axis=0)), to=owner))
everything = job(lambda x: tc.reveal(tc.share(x), to=owner))
"""
# Commands that a semicolon separates run at the same time.
AS = "{0} --as client x=x.npy; {0} --as owner; {0} --as helper"
SIZED = {
    **{
        f"`run`, {name}": f"run job.py:sums x={file} --out out"
        for name, file in [
            *((suffix, f"x.{suffix}") for suffix in ("npy", "parquet", "csv", "xlsx")),
            ("wide csv", "wide.csv"),
        ]
    },
    "`run`, npy, all revealed as csv": "run job.py:everything x=x.npy --out out",
    "`run --as`, npy, three processes": AS.format("run job.py:sums --out out --cluster CLUSTER"),
    "`explain`, npy": "explain job.py:sums x=x.npy",
    "`check`, npy": "check job.py:sums x=x.npy",
    "`predict`, npy, linear model": "predict model.onnx x.npy --out out",
}
UNSIZED = {
    "`--help`": "--help",
    "`keygen`": "keygen analyst",
    "`init`": "init trial a=127.0.0.1:7001 b=127.0.0.1:7002 c=127.0.0.1:7003",
    "`ping`, three processes": "; ".join(f"ping --as {x} --cluster CLUSTER" for x in PARTIES),
    "`skeleton`": "skeleton model.onnx",
}


def write_inputs(size: int) -> None:
    """In a process of its own, since a child's peak memory starts from its parent's."""
    import zipfile

    import numpy as np
    import onnx.parser
    import openpyxl
    import polars as pl

    Path("job.py").write_text(JOB)
    graph = "g (float[N,10] x) => (float[N] y) <float[10] w = {1,2,3,4,5,6,7,8,9,10}>"
    model = f'<ir_version: 10, opset_import: ["": 21]> {graph} {{ y = MatMul(x, w) }}'
    onnx.save(onnx.parser.parse_model(model), "model.onnx")
    x = np.random.default_rng(0).normal(size=(size // 10, 10)).round(4)
    np.save("x.npy", x)
    pl.DataFrame(x.reshape(-1, min(x.size, 1000))).write_csv("wide.csv")
    frame = pl.DataFrame(x)
    frame.write_csv("x.csv")
    frame.write_parquet("x.parquet")
    book = openpyxl.Workbook()  # It would take minutes for the rows, so it writes only the header.
    book.active.append(frame.columns)
    book.save("header.xlsx")
    row = pl.int_range(2, pl.len() + 2)
    cells = [
        pl.format(f'<c r="{letter}{{}}"><v>{{}}</v></c>', row, name)
        for letter, name in zip("ABCDEFGHIJ", frame.columns, strict=True)
    ]
    rows = pl.concat_str(pl.format('<row r="{}">', row), *cells, pl.lit("</row>")).str.join()
    end = frame.select(rows).item().encode() + b"</sheetData>"
    with (
        zipfile.ZipFile("header.xlsx") as old,
        zipfile.ZipFile("x.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"</sheetData>", end))


def prepare(size: int) -> None:
    with get_context("spawn").Pool(1) as pool:
        pool.apply(write_inputs, [size])


def timed(line: str, cluster: Path, is_processor_time: bool) -> str:
    start, seconds, peak = time.perf_counter(), 0.0, 0
    commands = [[str(cluster) if x == "CLUSTER" else x for x in y.split()] for y in line.split(";")]
    tercet = [sys.executable, "-m", "tercet"]
    with tempfile.TemporaryFile("w+") as log:
        for child in [subprocess.Popen(tercet + x, stdout=log, stderr=log) for x in commands]:
            _, child.returncode, usage = os.wait4(child.pid, 0)
            if child.returncode:
                log.seek(0)
                sys.exit(f"tercet {line} failed:\n{log.read()}")
            seconds, peak = seconds + usage.ru_utime + usage.ru_stime, max(peak, usage.ru_maxrss)
    seconds = seconds if is_processor_time else time.perf_counter() - start
    return f"{seconds:.2f} | {peak * (1 if sys.platform == 'darwin' else 1024) / 1e6:,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only rows that match it")
    parser.add_argument("--sizes", type=float, nargs="+", default=[10, 1e3, 1e5, 1e7])
    parser.add_argument("--processor", action="store_true", help="processor time, not the clock's")
    args = parser.parse_args()
    sized = {name: line for name, line in SIZED.items() if re.search(args.pattern, name)}
    cells: dict[str, list[str]] = {name: [] for name in sized}
    with trial_cluster(PARTIES) as cluster, tempfile.TemporaryDirectory() as folder, chdir(folder):
        for size in map(int, args.sizes):
            prepare(size)
            for name, line in sized.items():
                if size < 10**6:  # Above that, compiling kernels is lost in the rest.
                    timed(line, cluster, args.processor)
                cells[name].append(timed(line, cluster, args.processor))
        print(f"| Command | {' | '.join(f'{size:,.0f}: s | MB' for size in args.sizes)} |")
        print(f"|---|{'--:|' * 2 * len(args.sizes)}")
        for name, row in cells.items():
            print(f"| {name} | {' | '.join(row)} |")
        print("\n| Command | s | MB |\n|---|--:|--:|")
        for name, line in UNSIZED.items():
            if re.search(args.pattern, name):
                print(f"| {name} | {timed(line, cluster, args.processor)} |")


if __name__ == "__main__":
    main()
