"""A logical program: named operations, each after its operands."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from tercet.ir.source import NOWHERE, Source
from tercet.moose.computation.placements import GroupPlacement, Placement
from tercet.moose.computation.types import ValueType


@dataclass(frozen=True)
class Operation:
    name: str
    kind: str  # Its key in the table of operators.
    inputs: tuple[str, ...]
    attributes: Mapping[str, Any]
    vtype: ValueType
    placement: Placement
    source: Source = field(default=NOWHERE, compare=False)


@dataclass(frozen=True)
class Computation:
    operations: dict[str, Operation]

    @property
    def placements(self) -> dict[str, Placement]:
        found: dict[str, Placement] = {}
        for placement in (operation.placement for operation in self.operations.values()):
            players = placement.players if isinstance(placement, GroupPlacement) else ()
            found |= {x.name: x for x in (*players, placement)}
        return found

    def operation(self, name: str) -> Operation:
        return self.operations[name]

    def placement(self, name: str) -> Placement:
        return self.placements[name]

    def of_kind(self, kind: str) -> list[Operation]:
        return [operation for operation in self.operations.values() if operation.kind == kind]

    def operands(self, operation: Operation) -> list[Operation]:
        return [self.operations[name] for name in operation.inputs]

    def pruned(self) -> Computation:
        """With only what the outputs need."""
        outputs = [operation.name for operation in self.of_kind("Output")]
        needed = operands_first(outputs, lambda name: self.operations[name].inputs)
        return Computation({name: self.operations[name] for name in needed})


def operands_first[Item: Hashable](
    roots: Iterable[Item], operands: Callable[[Item], Iterable[Item]]
) -> Iterator[Item]:
    """Depth first, with no recursion, since a program may be one long chain.

    Only in a cycle does an item come before one of its operands.
    """
    seen: set[Item] = set()
    path: list[Item] = []
    pending = [iter(roots)]
    while pending:
        item = next((x for x in pending[-1] if x not in seen), None)
        if item is not None:
            seen.add(item)
            path.append(item)
            pending.append(iter(operands(item)))
            continue
        pending.pop()
        if path:
            yield path.pop()
