"""Where values live: at one host, known to three, shared among three, or encrypted."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Self

from tercet.ir.errors import TraceError
from tercet.ir.types import Fixed

Holders = frozenset[str]
EVERYONE: Holders = frozenset("*")  # The holders of a public value, whoever takes part.
NOBODY: Holders = frozenset()  # The holders of a secret.

_pinned: ContextVar[tuple[Placement, ...]] = ContextVar("pinned", default=())


def common(first: Holders, second: Holders) -> Holders:
    """Who holds both of two values."""
    if first in (EVERYONE, second):
        return second
    return first if second == EVERYONE else first & second


def pinned() -> Placement | None:
    """The placement of the innermost `with placement:` block."""
    stack = _pinned.get()
    return stack[-1] if stack else None


@contextmanager
def unpinned() -> Iterator[None]:
    token = _pinned.set(())
    try:
        yield
    finally:
        _pinned.reset(token)


class Placement:
    """A context manager that pins the ops in its block."""

    @property
    def names(self) -> tuple[str, ...]:
        raise NotImplementedError

    @property
    def holders(self) -> Holders:
        """Who sees a value that is placed here."""
        return frozenset(self.names)

    def __enter__(self) -> Self:
        _pinned.set((*_pinned.get(), self))
        return self

    def __exit__(self, *error: object) -> None:
        _pinned.set(_pinned.get()[:-1])


@dataclass(frozen=True)
class Host(Placement):
    """One organisation."""

    name: str

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(r"\w[\w.-]{0,62}", self.name):
            raise TraceError(
                f"a host's name is up to 63 letters, digits, '_', '-' and '.', not {self.name!r}"
            )

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)


@dataclass(frozen=True)
class Group(Placement):
    hosts: tuple[Host, Host, Host]

    def __post_init__(self) -> None:
        if not all(isinstance(host, Host) for host in self.hosts) or len(set(self.hosts)) != 3:
            raise TraceError("this placement needs three different hosts, from tc.hosts(...)")

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(host.name for host in self.hosts)


@dataclass(frozen=True)
class Mirrored(Group):
    """Values that three hosts all know."""


@dataclass(frozen=True)
class Replicated(Group):
    """Values that three hosts share and none knows."""

    dtype: Fixed

    @property
    def holders(self) -> Holders:
        return NOBODY


@dataclass(frozen=True)
class Encrypted(Placement):
    """Values that an evaluator computes on, and that only their owner can decrypt."""

    owner: Host
    evaluator: Host
    dtype: Fixed

    def __post_init__(self) -> None:
        hosts = self.owner, self.evaluator
        if not all(isinstance(host, Host) for host in hosts) or self.owner == self.evaluator:
            raise TraceError("this placement needs two different hosts, from tc.hosts(...)")

    @property
    def names(self) -> tuple[str, ...]:
        return self.owner.name, self.evaluator.name

    @property
    def holders(self) -> Holders:
        return NOBODY


Secure = Replicated | Encrypted


def hosts(*names: str) -> tuple[Host, ...]:
    """One host for each name."""
    if len(set(map(repr, names))) != len(names):
        raise TraceError(f"hosts need different names, not {names}")
    return tuple(Host(name) for name in names)


def mirrored(first: Host, second: Host, third: Host) -> Mirrored:
    """A placement for values that these three hosts all know."""
    return Mirrored((first, second, third))


def replicated(first: Host, second: Host, third: Host, dtype: Fixed | None = None) -> Replicated:
    """A placement for secrets shared among three hosts. The default is `tc.fixed(24, 30)`."""
    return Replicated((first, second, third), _fixed(dtype))


def encrypted(owner: Host, evaluator: Host, dtype: Fixed | None = None) -> Encrypted:
    """A placement for two parties: linear functions of the owner's values, for the owner."""
    return Encrypted(owner, evaluator, _fixed(dtype))


def _fixed(dtype: Fixed | None) -> Fixed:
    if not isinstance(dtype, Fixed | None):
        raise TraceError(f"dtype is a tc.fixed(integral, fractional), not {dtype!r}")
    return dtype or Fixed(24, 30)
