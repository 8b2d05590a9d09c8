"""A call to NumPy on clear values, as part of a graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tercet.ir import nests


@dataclass(frozen=True)
class Hole:
    """Stands for the operand with this number."""

    position: int

    def __repr__(self) -> str:
        return f"_{self.position + 1}"


@dataclass(frozen=True)
class NumpyCall:
    """Calls are equal if they print alike: that is how parties compare them, too."""

    name: str
    function: Callable[..., Any] = field(compare=False, repr=False)
    template: tuple[Sequence[Any], dict[str, Any]] = field(compare=False, repr=False)
    settings: str = ""  # The template, as text.
    pick: int = 0  # Of several results.

    @staticmethod
    def of(name: str, function: Callable[..., Any], arity: int, settings: str = "") -> NumpyCall:
        """A call on the operands alone. The name and settings must tell the function apart."""
        return NumpyCall(name, function, (tuple(map(Hole, range(arity))), {}), settings)

    def __repr__(self) -> str:
        return f"{self.name}{self.settings}" + (f"[{self.pick}]" if self.pick else "")

    def arguments(self, operands: Sequence[Any]) -> tuple[Sequence[Any], dict[str, Any]]:
        filled: tuple[Sequence[Any], dict[str, Any]] = nests.transform(
            lambda leaf: operands[leaf.position] if isinstance(leaf, Hole) else leaf, self.template
        )
        return filled

    def __call__(self, *operands: Any) -> Any:
        args, keywords = self.arguments(operands)
        return nests.leaves(self.function(*args, **keywords))[self.pick]
