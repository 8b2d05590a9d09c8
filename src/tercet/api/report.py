"""The range that each line used on sample data, and the precision that it lost."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.ir.errors import RangeError
from tercet.ir.source import Source
from tercet.ir.types import BOOL, FLOAT64, Array, Fixed

_HEADINGS = ("largest", "range", "proved", "error", "lost", "correct")
_LEGEND = """\
largest: the greatest magnitude. range: its bits, of the {integral} that are never refused. \
proved: the
bits that the compiler allows for. error: the greatest difference from float64 NumPy, with what
earlier lines passed on. lost: its bits, of the {fractional} fractional ones. correct: the \
leading bits
that agree."""


@dataclass
class LineReport:
    """The worst of all the secrets that one line makes, on all passes of its loops."""

    source: Source
    fixed: Fixed
    largest: float | None = None  # None if the line makes only booleans.
    proved: float | None = None  # The magnitude that the compiler allows for.
    error: float | None = None  # None if nothing could be compared with NumPy.
    relative_error: float = 0.0  # Of a whole array, against its largest element.
    flipped: int = 0  # Booleans that differ from NumPy's.

    @property
    def range_bits(self) -> float:
        return math.log2(max(self.largest or 0, 1))

    @property
    def lost_bits(self) -> float:
        return math.log2(max((self.error or 0) * 2.0**self.fixed.fractional, 1))

    @property
    def correct_bits(self) -> float:
        return math.log2(1 / min(self.relative_error, 1)) if self.relative_error else math.inf

    def include(self, actual: Array | None, expected: Array | None, proved: float) -> None:
        """Take in one secret. If the run never reached it, NumPy's value gives its range."""
        shown = expected if actual is None else actual
        if shown is None or not shown.size:
            return
        if shown.dtype == BOOL:
            self.flipped += 0 if expected is None else int(np.sum(shown != expected))
            return
        self.largest = max(self.largest or 0, _magnitude(shown[~np.isnan(shown)]))
        self.proved = max(self.proved or 0, proved)
        if actual is not None and expected is not None:
            error, size = _magnitude(actual - expected), _magnitude(expected)
            self.error = max(self.error or 0, error)
            if error:
                self.relative_error = max(self.relative_error, error / size if error < size else 1)

    def cells(self) -> list[str]:
        """One for each heading."""
        cells = []
        if self.largest is not None:
            proved = math.log2(max(self.proved or 0, 1))
            cells += [f"{self.largest:.3g}", f"{self.range_bits:.1f}", f"{proved:.1f}"]
        if self.error is not None:
            correct = f"{self.correct_bits:.1f}" if self.error else "all"
            cells += [f"{self.error:.2g}", f"{self.lost_bits:.1f}", correct]
        return cells + ["-"] * (len(_HEADINGS) - len(cells))


def _magnitude(values: Array) -> float:
    largest = float(np.abs(values.astype(FLOAT64)).max(initial=0))
    return math.inf if math.isnan(largest) else largest


@dataclass(repr=False)
class Report:
    """If the run was refused, `results` is None and `lines` end where its values went wrong."""

    name: str
    fixed: Fixed | None
    lines: list[LineReport]
    results: Any
    refusal: RangeError | None

    @property
    def widest(self) -> LineReport | None:
        """The line that uses the most range."""
        return self._worst(lambda line: line.range_bits, [x for x in self.lines if x.largest])

    @property
    def least_precise(self) -> LineReport | None:
        """The line with the fewest correct bits, rather than one that only inherits the loss."""
        return self._worst(lambda line: -line.correct_bits, [x for x in self.lines if x.error], 1)

    @staticmethod
    def _worst(
        badness: Callable[[LineReport], float], lines: list[LineReport], slack: float = 0
    ) -> LineReport | None:
        worst = max(map(badness, lines), default=0)
        return next((line for line in lines if badness(line) >= worst - slack), None)

    def _remarks(self, line: LineReport) -> list[str]:
        remarks = {
            "refused": self.refusal is not None and self.refusal.source == line.source,
            "most range": line is self.widest,
            f"beyond 2^{line.fixed.integral}": line.range_bits > line.fixed.integral,
            "least precise": line is self.least_precise,
            f"{line.flipped:,} flipped": line.flipped > 0,
        }
        return [remark for remark, applies in remarks.items() if applies]

    def _table(self) -> list[str]:
        rows = [[*_HEADINGS, "line", ""]]
        for line in sorted(self.lines, key=lambda line: line.source):
            remarks = ", ".join(self._remarks(line))
            text = f"{line.source.text}  <-- {remarks}" if remarks else line.source.text
            rows.append([*line.cells(), str(line.source), text])
        *widths, place, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
        return [
            "  ".join(
                ["", *map(str.rjust, row, widths, strict=False), row[-2].ljust(place), row[-1]]
            ).rstrip()
            for row in rows
        ]

    def __str__(self) -> str:
        if self.fixed and self.lines:
            legend = _LEGEND.format(integral=self.fixed.integral, fractional=self.fixed.fractional)
            parts = [f"{self.name}: secrets as {self.fixed}", "\n".join(self._table()), legend]
        else:
            parts = [f"{self.name}: no secret was computed"]
        return "\n\n".join([*parts, f"Refused: {self.refusal}"] if self.refusal else parts)

    __repr__ = __str__
