"""Time Tercet beside SecretFlow SPU, check Tercet's results, and print a Markdown table.

Times drift between runs, so each target is a ratio to SPU timed in the same run. The exit status
is 1 if a result is wrong or a driver fails.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from programs import PROGRAMS
from spu_environment import OVERRIDE, spu_python
from targets import TARGETS
from workloads import WORKLOADS

Report = dict[str, Any]

HERE = Path(__file__).resolve().parent
TUNED = {"exp", "sort"}  # SPU's defaults are inaccurate for the one and slow for the other
MODES = {  # Whether each has the default type, and TLS.
    "One process": (False, False),
    "Over TLS": (False, True),
    "Default type": (True, False),
}
COLUMNS = [
    "Workload",
    "Tercet, ms",
    "SPU, ms",
    "Ratio",
    "Target",
    "Rounds",
    "Target rounds",
    "Traffic, MB",
    "SPU traffic, MB",
    "Error",
    "SPU error",
    "First call, s",
    "Result",
]


def run_driver(python: str | Path, script: str, arguments: list[str]) -> Report | None:
    with tempfile.TemporaryDirectory() as cache:
        done = subprocess.run(
            [python, HERE / script, *arguments],
            env=os.environ | {"TERCET_CACHE": cache},
            capture_output=True,
            text=True,
        )
    if done.returncode:
        print(f"{script} {arguments[0]}: exit status {done.returncode}", file=sys.stderr)
        print(done.stderr, file=sys.stderr)
        return None
    return json.loads(done.stdout.splitlines()[-1])


def tercet_cells(report: Report) -> dict[str, str]:
    return {
        "Tercet, ms": f"{report['best_s'] * 1e3:.1f}",
        "Rounds": str(report["rounds"]),
        "Traffic, MB": f"{report['bytes'] / 1e6:.1f}",
        "Error": f"{report['max_abs_error']:.1e}",
        "First call, s": f"{report['first_s']:.2f}",
        "Result": "right" if report["correct"] else "WRONG",
    }


def spu_cells(report: Report, tercet_seconds: float) -> dict[str, str]:
    return {
        "SPU, ms": f"{report['best_s'] * 1e3:.0f}",
        "Ratio": f"{report['best_s'] / tercet_seconds:.1f}",
        "SPU traffic, MB": f"{sum(report['sent_bytes']) / 1e6:.1f}",
        "SPU error": f"{report['max_abs_error']:.1e}",
    }


def compare(
    name: str, default_type: bool, tls: bool, repeat: int, peer: Path | None
) -> dict[str, str]:
    cells = {
        "Workload": name,
        "Target": f"{TARGETS[name].speed_ratio(default_type, tls):.3g}",
        "Target rounds": str(TARGETS[name].rounds or ""),
    }
    common = [name, f"--repeat={repeat}"]
    options = ["--default-type"] * default_type + ["--tls"] * tls
    ours = run_driver(sys.executable, "tercet_driver.py", common + options)
    if ours is None:
        return cells | {"Result": "FAILED"}
    cells |= tercet_cells(ours)
    if peer is None:
        return cells
    options = [f"--field={128 if default_type else 64}", *(["--tuned"] if name in TUNED else [])]
    theirs = run_driver(peer, "spu_peer.py", common + options + ["--mode=tcp"] * tls)
    if theirs is None:
        return cells | {"Result": f"{cells['Result']}; SPU FAILED"}
    return cells | spu_cells(theirs, ours["best_s"])


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"{OVERRIDE} names an existing environment with SPU."
    )
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(TARGETS))
    parser.add_argument("--programs", action="store_true", help="those that were not tuned for")
    parser.add_argument("--chart", metavar="FILE", help="run in every mode, and draw the ratios")
    parser.add_argument("--default-type", action="store_true", help="the 128-bit ring, for both")
    parser.add_argument("--tls", action="store_true", help="a process for each party, for both")
    parser.add_argument("--no-peer", action="store_true", help="time Tercet alone")
    parser.add_argument("--repeat", type=int, default=5, help="warm calls; the best one counts")
    args = parser.parse_args()
    if unknown := [name for name in args.workloads if name not in TARGETS]:
        parser.error(f"unknown workload {unknown[0]!r}; choose from {', '.join(TARGETS)}")
    if args.repeat < 1:
        parser.error("--repeat must be at least 1")
    peer = None if args.no_peer else spu_python()

    names = args.workloads or list(PROGRAMS if args.programs else WORKLOADS)
    tables: dict[str, list[dict[str, str]]] = {}
    for title, mode in (MODES if args.chart else {"": (args.default_type, args.tls)}).items():
        print(f"\n{title}\n\n" if title else "", end="")
        print_row(COLUMNS)
        print_row(["---", *["--:"] * (len(COLUMNS) - 2), "---"])
        for name in names:
            tables.setdefault(title, []).append(cells := compare(name, *mode, args.repeat, peer))
            print_row([cells.get(column, "") for column in COLUMNS])
    outcomes = {cells["Result"] for rows in tables.values() for cells in rows}
    if args.chart and peer and outcomes == {"right"}:
        from chart import draw

        draw(tables, args.chart)
    print("\nTercet's times, rounds and traffic include sharing and revealing; so do SPU's times.")
    print("SPU's traffic leaves them out. Errors are the largest difference from NumPy's result.")
    return 0 if outcomes == {"right"} else 1


if __name__ == "__main__":
    sys.exit(main())
