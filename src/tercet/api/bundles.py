"""Inputs that are several arrays under a public outline, such as a table or a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

from tercet.frontend.tensor import Tensor
from tercet.ir.types import Array

Bound = float | Mapping[str, float] | None


class Bundle(ABC):
    """Every party learns its `outline`, and the names, dtypes and shapes of its arrays.

    A stand-in has all of those but not the values. A party may give one for another's input.
    """

    kind: str
    is_stand_in: bool = False

    @abstractmethod
    def outline(self) -> str:
        """Equal outlines must trace alike."""

    @abstractmethod
    def arrays(self) -> Mapping[str, Array]: ...

    @abstractmethod
    def traced(self, tensors: Mapping[str, Tensor]) -> Any:
        """What the computation gets, made of these in place of the arrays."""

    @abstractmethod
    def description(self) -> str:
        """What the outline discloses, to end the sentence "that bank's model is ..."."""

    def bound_of(self, part: str, declared: Bound) -> float | None:
        return declared.get(part) if isinstance(declared, Mapping) else declared


# Each gives the bundle for a value of another library's type, or None.
ADAPTERS: list[Callable[[Any], Bundle | None]] = []
# By kind, for those that need no stand-in: a bundle that can trace, from a peer's outline. They
# raise ValueError for text that is no outline.
FROM_OUTLINE: dict[str, Callable[[str], Bundle]] = {}


def as_bundle(value: Any) -> Bundle | None:
    if isinstance(value, Bundle):
        return value
    return next((found for adapt in ADAPTERS if (found := adapt(value)) is not None), None)
