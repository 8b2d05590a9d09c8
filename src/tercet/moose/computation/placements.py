"""Where an operation runs. A `with` block makes a placement the current one."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, Self

from tercet.moose.errors import BadTypeError, BadValueError, NoPlacementError

_stack: ContextVar[tuple[Placement, ...]] = ContextVar("placements", default=())


@dataclass(frozen=True)
class Placement:
    name: str

    @property
    def roles(self) -> tuple[str, ...]:
        return (self.name,)

    def renamed(self, role_map: Mapping[str, str]) -> Self:
        return replace(self, name=role_map.get(self.name, self.name))

    def __enter__(self) -> None:
        _stack.set((*_stack.get(), self))

    def __exit__(self, *error: object) -> None:
        _stack.set(_stack.get()[:-1])


class HostPlacement(Placement):
    pass


@dataclass(frozen=True)
class GroupPlacement(Placement):
    players: tuple[HostPlacement, ...]

    def __post_init__(self) -> None:
        if len(self.players) != 3 or not all(isinstance(x, HostPlacement) for x in self.players):
            raise BadValueError(f"the players of {self.name!r} must be three host placements")

    @property
    def roles(self) -> tuple[str, ...]:
        return tuple(player.name for player in self.players)

    def renamed(self, role_map: Mapping[str, str]) -> Self:
        players = tuple(player.renamed(role_map) for player in self.players)
        return replace(super().renamed(role_map), players=players)


class ReplicatedPlacement(GroupPlacement):
    pass


class MirroredPlacement(GroupPlacement):
    pass


def host_placement(name: str) -> HostPlacement:
    return HostPlacement(name)


def replicated_placement(name: str, players: Sequence[HostPlacement]) -> ReplicatedPlacement:
    return ReplicatedPlacement(name, tuple(players))


def mirrored_placement(name: str, players: Sequence[HostPlacement]) -> MirroredPlacement:
    return MirroredPlacement(name, tuple(players))


def get_current_placement() -> Placement:
    if not (stack := _stack.get()):
        raise NoPlacementError("this op has no placement; give placement=, or use a `with` block")
    return stack[-1]


def given_or_current(placement: Any) -> Placement:
    if placement is None:
        return get_current_placement()
    if not isinstance(placement, Placement):
        raise BadTypeError(f"expected a placement such as pm.host_placement(...): {placement!r}")
    return placement
