"""Values nested in tuples, lists and dicts."""

from collections.abc import Callable, Iterable
from typing import Any


class Nest:
    """A container of another kind, such as a table."""

    def transformed(self, function: Callable[[Any], Any]) -> Any:
        """A like container, with each item replaced, always in the same order."""
        raise NotImplementedError


def transform(function: Callable[[Any], Any], nest: Any, whole: type[Nest] | None = None) -> Any:
    """The same nesting, with each leaf replaced. A container of the kind `whole` is a leaf."""
    if isinstance(nest, dict):
        return {key: transform(function, value, whole) for key, value in nest.items()}
    if isinstance(nest, tuple | list):
        items = [transform(function, item, whole) for item in nest]
        return nest._make(items) if hasattr(nest, "_make") else type(nest)(items)
    if isinstance(nest, Nest) and not (whole and isinstance(nest, whole)):
        return nest.transformed(lambda item: transform(function, item, whole))
    return function(nest)


def leaves(nest: Any, whole: type[Nest] | None = None) -> list[Any]:
    found: list[Any] = []
    transform(found.append, nest, whole)
    return found


def refill(nest: Any, values: Iterable[Any]) -> Any:
    remaining = iter(values)
    return transform(lambda _: next(remaining), nest)
