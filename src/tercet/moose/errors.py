"""Tercet's errors, which are also of the built-in types that Moose programs catch."""

import contextlib
from collections.abc import Iterator

from tercet.ir.errors import InputError, TercetError, TraceError


class BadValueError(TraceError, ValueError):
    pass


class BadTypeError(TraceError, TypeError):
    pass


class UnmetAssertionError(TraceError, AssertionError):
    pass


class NoPlacementError(TraceError, IndexError):
    pass


class NoExpressionError(TraceError, AttributeError):
    pass


class UnknownDtypeError(TraceError, NotImplementedError):
    pass


class EvaluationError(TercetError, RuntimeError):
    """A traced program cannot run, or not with these arguments."""


@contextlib.contextmanager
def as_evaluation_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, TraceError) as error:
        raise EvaluationError(error.reason, error.source) from None
