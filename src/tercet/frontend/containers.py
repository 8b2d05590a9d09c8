"""Containers, such as tables, that stand for an array where one is expected."""

from collections.abc import Callable
from typing import Any

from tercet.ir import nests


class Container(nests.Nest):
    def as_array(self) -> Any:
        """A tensor or a NumPy array. It raises a `TraceError` if there is no right one."""
        raise NotImplementedError

    def is_like(self, other: Any) -> bool:
        """Whether the other's items may take the places of this one's."""
        raise NotImplementedError

    def revealed(self, reveal: Callable[[Any], Any]) -> Any:
        """A like container, made by revealing only what its receiver may see."""
        raise NotImplementedError

    def returned(self) -> tuple[Any, Callable[[Any], Any]]:
        """A nest for a run to return, and what makes a result of it. Absent leaves are None."""
        raise NotImplementedError


def unpacked(nest: Any) -> Any:
    """The same nesting, with arrays in place of containers."""
    return nests.transform(
        lambda leaf: leaf.as_array() if isinstance(leaf, Container) else leaf, nest, Container
    )


def count_in(nest: Any) -> int:
    return sum(isinstance(leaf, Container) for leaf in nests.leaves(nest, Container))
