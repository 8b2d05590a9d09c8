"""A function that several parties run together."""

import enum
import functools
import inspect
import threading
import types
from annotationlib import Format
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from tercet.api.check import ProbedRun
from tercet.api.explanation import Explanation
from tercet.api.inputs import Input, given
from tercet.api.plan import Plan, Stage
from tercet.api.report import Report
from tercet.frontend.trace import is_tracing
from tercet.ir.errors import InputError, PeerError, TraceError
from tercet.ir.placements import Placement
from tercet.ir.types import Array, Literal
from tercet.native.array_calls import FormCheck
from tercet.runtime.forms import PLAIN_DTYPES, AnyForm, Form
from tercet.vm.fibers import Progress

_PLANS_KEPT = 16  # Each keeps the memory of its last run.
_IMMUTABLE = (str, bytes, range, type, types.FunctionType, enum.Enum, np.dtype, np.ufunc, Placement)


def computation(
    *, on: Placement, inputs: Mapping[str, Placement | Input] | None = None
) -> Callable[[Callable[..., Any]], Computation]:
    """Mark a function as a joint computation.

    Ops that mix owners run `on` a placement. `inputs` names each private parameter's owner; all
    other parameters are public, and part of the program.
    """
    return lambda function: Computation(function, on, inputs or {})


class Computation:
    """Calling it runs every party in this process, with the real protocol."""

    def __init__(
        self,
        function: Callable[..., Any],
        on: Placement,
        inputs: Mapping[str, Placement | Input],
    ) -> None:
        if not isinstance(on, Placement):
            raise TraceError(f"on= takes a placement such as tc.replicated(a, b, c), not {on!r}")
        functools.update_wrapper(self, function)
        self.function, self.on = function, on
        self.name: str = getattr(function, "__name__", "computation")
        # Annotations play no part, and may name what is imported only for a type checker.
        self.signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
        self.inputs = {name: x if isinstance(x, Input) else Input(x) for name, x in inputs.items()}
        for name in self.inputs:
            parameter = self.signature.parameters.get(name)
            if parameter is None or parameter.kind in (
                parameter.VAR_POSITIONAL,
                parameter.VAR_KEYWORD,
            ):
                raise TraceError(
                    f"inputs names {name!r}, which is no parameter of {self.name}{self.signature}"
                )
        kinds = {x.kind for x in self.signature.parameters.values()}
        is_plain = kinds == {inspect.Parameter.POSITIONAL_OR_KEYWORD}
        self._positional = list(self.signature.parameters) if is_plain else []
        self._plans: dict[Hashable, Plan] = {}
        self._latest: tuple[FormCheck, Plan] | None = None
        self._lock = threading.Lock()

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        if is_tracing():  # One computation may use another as a plain function.
            return self.function(*args, **keywords)
        # Callers repeat one call, and for a small one, finding its plan would cost the most.
        if (latest := self._latest) and not keywords and latest[0].holds(args):
            return latest[1].run_here(dict(zip(self._positional, args, strict=True)), None)
        plan, arrays = self._last_stage(self.bind(args, keywords))
        as_given = [id(arrays.get(name)) for name in self._positional] == list(map(id, args))
        if args and as_given and not plan.trace.sizes:  # Then the arrays' forms decide the plan.
            self._latest = FormCheck([(x.dtype, x.shape, x.strides) for x in args]), plan
        return plan.run_here(arrays, None)

    def run(self, arguments: Mapping[str, Any], progress: Progress | None = None) -> Any:
        """Like a call by keywords. `progress` hears the rounds done and the rounds in all."""
        plan, arrays = self._last_stage(self.bind((), arguments))
        return plan.run_here(arrays, progress)

    def _last_stage(self, call: inspect.BoundArguments) -> tuple[Plan, dict[str, Array]]:
        forms, arrays = self.given(call)
        plan = self.plan(forms, call)
        if plan.trace.sizes:
            plan = self.sized(plan, call, lambda stage: stage.run_here(arrays, None))[0]
        return plan, arrays

    def explain(self, /, *args: Any, **keywords: Any) -> Explanation:
        """Who learns what, and what it costs. Of the inputs, only shapes and dtypes matter."""
        return Explanation(self.name, self.prepare(args, keywords, runs=False)[0])

    def check(self, /, *args: Any, **keywords: Any) -> Report:
        """Run sample data beside float64 NumPy: each line's range, and the precision it loses."""
        return ProbedRun(self, args, keywords).report()

    def prepare(
        self, args: tuple[Any, ...], keywords: Mapping[str, Any], *, runs: bool = True
    ) -> tuple[Plan, dict[str, Array]]:
        forms, arrays = self.given(call := self.bind(args, keywords), runs)
        return self.plan(forms, call), arrays

    def given(
        self, call: inspect.BoundArguments, runs: bool = True
    ) -> tuple[dict[str, AnyForm], dict[str, Array]]:
        """Those of the private inputs. In `call`, a value is replaced by its bundle, or None."""
        forms: dict[str, AnyForm] = {}
        arrays = {}
        for name, declared in self.inputs.items():
            value = call.arguments[name]
            if type(value) is np.ndarray and value.dtype in PLAIN_DTYPES:
                forms[name], arrays[name] = Form(value.dtype, value.shape), value
            else:
                found = given(name, declared, value, declared.owner.names * runs)
                forms[name], call.arguments[name] = found.form, found.bundle
                arrays |= found.arrays
        return forms, arrays

    def sized(
        self, outline: Plan, call: inspect.BoundArguments, run: Callable[[Plan], Any]
    ) -> tuple[Plan, Stage]:
        """The last stage, after running those that each find a size."""
        stage = Stage((), outline)
        while (most := (plan := self.plan(outline.forms, call, stage)).largest_size) is not None:
            if not 0 <= (size := int(run(plan))) <= most:
                raise PeerError(f"a party announced a size of {size}, which cannot be")
            stage = Stage((*stage.sizes, size), outline)
        return plan, stage

    def bind(self, args: tuple[Any, ...], keywords: Mapping[str, Any]) -> inspect.BoundArguments:
        if args and len(args) == len(self._positional) and not keywords:  # Many times faster.
            arguments: Any = dict(zip(self._positional, args, strict=True))
            return inspect.BoundArguments(self.signature, arguments)
        try:
            call = self.signature.bind(*args, **keywords)
        except TypeError as error:
            raise InputError(f"{self.name}{self.signature}: {error}") from None
        call.apply_defaults()
        return call

    def plan(
        self, forms: Mapping[str, AnyForm], call: inspect.BoundArguments, stage: Stage | None = None
    ) -> Plan:
        """Compile, or recall. Of the private values in `call`, only bundles' outlines matter."""
        public = {name: value for name, value in call.arguments.items() if name not in self.inputs}
        key = (stage, *forms.values(), *map(_fingerprint, public.values()))
        with self._lock:
            plan = self._plans.pop(key, None)
            plan = plan or Plan(self.function, self.on, self.inputs, forms, call, stage)
            self._plans[key] = plan
            if len(self._plans) > _PLANS_KEPT:
                del self._plans[next(iter(self._plans))]
        return plan


def _fingerprint(value: Any) -> Hashable:
    """Equal only for public arguments that trace alike. 1, 1.0 and True do not."""
    if isinstance(value, dict):
        return dict, tuple((_fingerprint(key), _fingerprint(item)) for key, item in value.items())
    if isinstance(value, tuple | list):
        return type(value), tuple(map(_fingerprint, value))
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        return Literal(value)
    if value is None or isinstance(value, int | float | np.generic):
        return type(value).__name__, repr(value)
    # Any other object might change unseen, so it is traced afresh at each call.
    return (type(value), value) if isinstance(value, _IMMUTABLE) else object()
