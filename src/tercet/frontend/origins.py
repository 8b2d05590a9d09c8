"""Remember the NumPy call that the user wrote for each secret, so that NumPy can repeat it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from tercet.frontend.tensor import Tensor
from tercet.ir import nests
from tercet.ir.calls import Hole, NumpyCall
from tercet.ir.graph import Node


class Origin(NamedTuple):
    call: NumpyCall
    operands: list[Node]


_origins: ContextVar[dict[Node, Origin] | None] = ContextVar("origins", default=None)


@contextmanager
def recorded_in(origins: dict[Node, Origin] | None) -> Iterator[None]:
    token = _origins.set(origins)
    try:
        yield
    finally:
        _origins.reset(token)


def traced(
    function: Callable[..., Any],
    implementation: Callable[..., Any],
    args: Sequence[Any],
    keywords: dict[str, Any],
) -> Any:
    """Call the secret form of a function. The calls that it makes in turn are not recorded."""
    if (origins := _origins.get()) is None:
        return implementation(*args, **keywords)
    operands: list[Node] = []

    def hole(leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return leaf.copy() if isinstance(leaf, np.ndarray) else leaf  # It may change later.
        operands.append(leaf.node)
        return Hole(len(operands) - 1)

    template = nests.transform(hole, (tuple(args), keywords))
    with recorded_in(None):
        results = implementation(*args, **keywords)
    for pick, result in enumerate(nests.leaves(results)):
        if isinstance(result, Tensor) and result.node.is_secret and _follows(result.node, operands):
            call = NumpyCall(function.__name__, function, template, pick=pick)
            origins.setdefault(result.node, Origin(call, operands))
    return results


def _follows(node: Node, operands: Sequence[Node]) -> bool:
    """Not so if a call returns its operand, or something that was hoisted past one."""
    return all(x.number < node.number and x.scope.depth <= node.scope.depth for x in operands)
