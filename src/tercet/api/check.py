"""Run sample data with every secret in view, beside float64 NumPy."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tercet.api.inputs import as_array
from tercet.api.plan import Plan, Stage
from tercet.api.report import LineReport, Report
from tercet.api.shadow import Shadow
from tercet.compiler.probes import Probed, Watched
from tercet.frontend.origins import Origin, recorded_in
from tercet.ir.errors import RangeError
from tercet.ir.graph import Node
from tercet.ir.placements import Replicated
from tercet.ir.source import Source
from tercet.ir.types import BOOL, FLOAT64, Array, Fixed
from tercet.runtime.local import LocalParties
from tercet.vm.effort import for_one_run

if TYPE_CHECKING:
    from tercet.api.computation import Computation


class ProbedRun:
    """One run in this process. Its plan is its own, so no other run can come by the probes."""

    def __init__(
        self,
        computation: Computation,
        args: tuple[Any, ...],
        keywords: Mapping[str, Any],
        *,
        tuned: bool = True,
    ) -> None:
        self.name, inputs = computation.name, computation.inputs
        call = computation.bind(args, keywords)
        for name, declared in inputs.items():
            if isinstance(declared.owner, Replicated):  # A report would show a kept secret.
                call.arguments[name] = as_array(name, call.arguments[name])
        forms, self._arrays = computation.given(call)
        self._origins: dict[Node, Origin] = {}

        def planned(stage: Stage | None) -> Plan:
            with recorded_in(self._origins):
                function, on = computation.function, computation.on
                return Plan(function, on, inputs, forms, call, stage, Probed)

        self.plan = planned(None)
        if self.plan.trace.sizes:
            _, stage = computation.sized(self.plan, call, lambda x: x.run_here(self._arrays, None))
            self.plan = planned(stage)
        probed = self.plan.compiled
        assert isinstance(probed, Probed)
        self.watched = probed.watched
        self.results: Any = None
        self.refusal: RangeError | None = None
        with for_one_run():
            parties = LocalParties(probed, tuned=tuned)
        try:
            self.results = self.plan.results(parties.run(self._arrays))
        except RangeError as error:
            self.refusal = error

    def escapes(self) -> Iterator[str]:
        """The values outside their proved intervals. Unless the run was refused, each is a bug."""
        for node, watched in self.watched.items():
            proved = watched.guarded_interval
            for number, (units, counts) in enumerate(watched.passes()):
                for end in (units[counts].min(), units[counts].max()) if counts.any() else ():
                    if not proved.low <= int(end) <= proved.high:
                        yield (
                            f"{node.op} at {node.source}, pass {number}: {end} is outside "
                            f"[{proved.low}, {proved.high}], in units of 2^{-watched.scale}"
                        )

    def report(self) -> Report:
        fixed = placement.dtype if (placement := self.plan.trace.secure) else None
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            lines = self._lines(fixed) if fixed else []
        return Report(self.name, fixed, lines, self.results, self.refusal)

    def _lines(self, fixed: Fixed) -> list[LineReport]:
        """In the order in which the run first reached them."""
        lines: dict[Source, LineReport] = {}
        passes = {node: iter(watched.passes()) for node, watched in self.watched.items()}
        shadow = Shadow(self._origins, self._arrays)
        for node, expected in shadow.steps(self.plan.trace.program):
            if (watched := self.watched.get(node)) is None:
                continue
            line = lines.setdefault(node.source, LineReport(node.source, fixed))
            units, counts = next(passes[node], (None, np.ones(node.shape, bool)))
            actual = None if units is None else _values(watched, units[counts], node)
            if node.op in ("joined", "shuffle") and actual is not None:  # Its order is random.
                shadow.adopt(node, expected := actual.astype(node.dtype).reshape(node.shape))
            expected = None if expected is None else expected[counts]
            proved = _proved(watched)
            # A verdict comes late, and all that is computed in the meantime may be rubbish.
            if self.refusal and self.refusal.source in lines:
                is_spoiled = any(
                    x is not None and not np.all(np.abs(x) <= proved) for x in (actual, expected)
                )
                if is_spoiled or (actual is None and node.source == self.refusal.source):
                    line.include(None, expected, proved)
                    break
            line.include(actual, expected, proved)
        return list(lines.values())


def _values(watched: Watched, units: Array, node: Node) -> Array:
    if node.dtype == BOOL:
        return units.astype(BOOL)
    return np.asarray(np.ldexp(units.astype(FLOAT64), -watched.scale))


def _proved(watched: Watched) -> float:
    return float(watched.interval.magnitude) * 2.0**-watched.scale
