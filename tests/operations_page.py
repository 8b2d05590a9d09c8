"""Write the tables of docs/operations.md: `.venv/bin/python tests/operations_page.py`."""

import textwrap
from pathlib import Path

import numpy as np

import operations
from cases import with_signature
from operations import DEFAULT, NARROW, evaluated, tensors
from support import computation_of

PAGE = Path(__file__).resolve().parents[1] / "docs" / "operations.md"
MARK = "<!-- Written from here on by: .venv/bin/python tests/operations_page.py -->\n"
ORDER = 32  # Of a matrix. Element-wise calls get as many elements as it has.

SECTIONS = {
    "Floats": operations.REALS,
    "Integers and booleans": operations.INTEGERS + operations.LOGIC,
    "Reductions": operations.REDUCTIONS,
    "Order": operations.ORDER,
    "Linear algebra": operations.ALGEBRA,
}


def cost(row, dtype):
    """The rounds, and the kilobytes."""
    kinds = {"xy": float, "ijk": np.int64, "pq": bool}
    arrays = {name: np.ones(ORDER**2, kind) for names, kind in kinds.items() for name in names}
    arrays |= tensors(dtype, ORDER)

    def function(*args):
        return evaluated(row.call, dict(zip(row.operands, args, strict=True)))

    function = with_signature(function, row.operands)
    computation = computation_of(function, dtype=dtype)
    explained = computation.explain(*(arrays[name] for name in row.operands))
    return f"{explained.rounds:,}", f"{explained.bytes / 1000:,.{int(explained.bytes < 10_000)}f}"


def table(rows):
    """Calls with the same error and costs share a line."""
    calls = {}
    for row in rows:
        figures = (str(row.error), *cost(row, DEFAULT), *cost(row, NARROW))
        calls.setdefault(figures, []).append(f"`{row.call}`")
    yield "| Call | Error | Rounds | kB | Rounds, 64 | kB, 64 |\n|---|---|--:|--:|--:|--:|"
    for figures, alike in calls.items():
        yield f"| {', '.join(alike)} | {' | '.join(figures)} |"


def layout_functions():
    return sorted({name for row in operations.LAYOUT for name in row.functions})


def parts():
    for title, rows in SECTIONS.items():
        yield f"### {title}"
        yield "\n".join(table(rows))
    yield "### Shapes"
    yield "These are exact, and only rearrange or describe their operands."
    yield textwrap.fill(", ".join(f"`{name}`" for name in layout_functions()) + ".", 100)


if __name__ == "__main__":
    prose, _ = PAGE.read_text(encoding="utf-8").split(MARK)
    PAGE.write_text(prose + MARK + "\n" + "\n\n".join(parts()) + "\n", encoding="utf-8")
