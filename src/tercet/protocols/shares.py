"""Secrets as sums of parts, each part known to some of the three parties.

Replicated sharing is the parts s01 + s02 + s12. A product leaves parts that one party alone
holds, and so does an input; a public term is a part that all hold. Linear ops act on each part,
and a part that is known to be zero is simply absent. Two moves, one masked message each, turn any
part into parts that pairs hold. They are made only when an op needs them.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, Self

from tercet.ir.placements import Holders, common
from tercet.protocols.circuit import Local
from tercet.protocols.trio import Trio


class Shares:
    plus: ClassVar[str]
    minus: ClassVar[str]
    times: ClassVar[str]

    def __init__(self, trio: Trio, size: int, terms: Iterable[Local] = ()) -> None:
        self.trio, self.size = trio, size
        self.parts: dict[Holders, Local] = {}
        for term in terms:
            if term.value != 0 and size:
                holders = common(term.holders, trio.all)
                known = self.parts.get(holders)
                self.parts[holders] = term if known is None else known.combine(self.plus, term)

    @property
    def is_public(self) -> bool:
        return all(holders == self.trio.all for holders in self.parts)

    def like(self, terms: Iterable[Local], size: int | None = None) -> Self:
        return type(self)(self.trio, self.size if size is None else size, terms)

    def total(self, *holders: Holders) -> Local:
        """The sum of some parts."""
        terms = [self.parts[key] for key in holders if key in self.parts]
        if not terms:
            return self.trio.circuit.constant(0, self.size)
        return functools.reduce(lambda x, y: x.combine(self.plus, y), terms)

    def negated(self, part: Local) -> Local:
        raise NotImplementedError

    def map(self, linear: Callable[[Local], Local], size: int | None = None) -> Self:
        return self.like(map(linear, self.parts.values()), size)

    def added(self, other: Self | Local | int) -> Self:
        return self.like([*self.parts.values(), *self._lift(other).parts.values()])

    def _lift(self, other: Self | Local | int) -> Self:
        if isinstance(other, int):
            other = self.trio.circuit.constant(other, self.size)
        return self.like([other]) if isinstance(other, Local) else other

    def moved(self, lone: Holders, key: Holders, to: str) -> Self:
        """The holder of a lone part z sends z - m to one party, and shares m with the other.

        The receiver lacks the key of m, so it sees a uniform value.
        """
        if lone not in self.parts:
            return self
        moved = self.trio.circuit.hide(self.parts[lone], key, [to], self.minus)
        return self.like([*(part for at, part in self.parts.items() if at != lone), *moved])

    def dealt(self) -> Self:
        """Without a part that P2 alone holds. P2 waits for nobody, so this adds no delay."""
        return self.moved(self.trio.at2, self.trio.at02, self.trio.names[1])

    def exchanged(self) -> Self:
        """Without parts that P0 or P1 alone holds, after one round."""
        trio, (p0, p1, _) = self.trio, self.trio.names
        return self.moved(trio.at0, trio.at02, p1).moved(trio.at1, trio.at12, p0)

    def replicated(self) -> Self:
        return self.exchanged().dealt()

    def gathered(self) -> Self:
        """In fewer parts, for storing. A lone part has to be sent anyway, so others may join it."""
        lone = [at for at in self.parts if len(at) == 1]
        homes = {at: next((own for own in lone if own <= at), at) for at in self.parts}
        groups = (
            [at for at in homes if homes[at] == home] for home in dict.fromkeys(homes.values())
        )
        return self.like(self.total(*group) for group in groups)

    def split(self) -> tuple[Local, Local]:
        """The split form: this secret is c - r, where P0 and P1 know c, and P2 knows r."""
        trio, x = self.trio, self.exchanged()
        return x.total(trio.at01, trio.all), self.negated(x.total(trio.at02, trio.at12, trio.at2))

    def halves(self) -> tuple[Local, Local]:
        """The two-party form: a summand that P0 knows, and one that P1 knows."""
        trio, x = self.trio, self.dealt()
        return x.total(trio.at0, trio.at01, trio.at02, trio.all), x.total(trio.at1, trio.at12)

    def product(
        self,
        other: Self | Local | int,
        bilinear: Callable[[Local, Local], Local] | None = None,
        size: int | None = None,
    ) -> Self:
        """Multiply out the parts (Araki et al., CCS 2016). Any two pairs have a party in common.

        The terms stay where they were computed, unmasked; `moved` masks them if they ever move.
        """
        x, y = self._meeting(self._lift(other))
        multiply = bilinear or (lambda a, b: a.combine(self.times, b))
        if len(x.parts) == 1 or len(y.parts) == 1:
            # Whoever knows a term computes it, so that a public factor leaves the form as it is.
            places = list(dict.fromkeys(a & b for a in x.parts for b in y.parts))
            places.sort(key=len, reverse=True)
        else:
            places = [self.trio.at2, self.trio.at0, self.trio.at1]
        terms, left = [], [(a, b) for a in x.parts for b in y.parts]
        for place in places:
            here = [(a, b) for a, b in left if place <= a & b]
            left = [pair for pair in left if pair not in here]
            factored: dict[tuple[Holders, ...], list[Holders]] = {}
            for a in dict.fromkeys(a for a, _ in here):
                factored.setdefault(tuple(b for of, b in here if of == a), []).append(a)
            terms += [multiply(x.total(*a), y.total(*b)) for b, a in factored.items()]
        return self.like(terms, size)

    def _meeting(self, other: Self) -> tuple[Self, Self]:
        """Move as little as it takes for every part of one to meet every part of the other."""
        pair = [self, other]
        while True:
            apart = [(a, b) for a in pair[0].parts for b in pair[1].parts if not a & b]
            lone = [(side, at) for both in apart for side, at in enumerate(both) if len(at) == 1]
            if not lone:
                return pair[0], pair[1]
            side, at = max(lone, key=lambda found: found[1] == self.trio.at2)
            pair[side] = pair[side].dealt() if at == self.trio.at2 else pair[side].exchanged()

    @classmethod
    def joinable(cls, pieces: Sequence[Self]) -> list[Self]:
        """With lone parts in all or in none, or the zeros between them would be sent later."""
        trio = pieces[0].trio
        forms = {frozenset(piece.parts) & {trio.at0, trio.at1} for piece in pieces if piece.size}
        return [piece.exchanged() if len(forms) > 1 and piece.size else piece for piece in pieces]

    @classmethod
    def concatenate(cls, pieces: Sequence[Self], outer: int = 1) -> Self:
        first = pieces[0]
        trio, size = first.trio, sum(piece.size for piece in pieces)
        pieces = [piece for piece in cls.joinable(pieces) if piece.size]
        holders = dict.fromkeys(at for piece in pieces for at in piece.parts)
        joined = [trio.circuit.concatenate([x.total(at) for x in pieces], outer) for at in holders]
        return first.like(joined, size)


class Additive(Shares):
    """Integers modulo 2^128."""

    plus, minus, times = "add", "subtract", "multiply"

    def negated(self, part: Local) -> Local:
        return -part

    def __add__(self, other: Additive | Local | int) -> Additive:
        return self.added(other)

    def __neg__(self) -> Additive:
        return self.map(Local.__neg__)

    def __sub__(self, other: Additive | Local | int) -> Additive:
        taken = self._lift(other).parts
        kept = [part for at, part in self.parts.items() if at not in taken]
        return self.like([*kept, *(self.total(at) - part for at, part in taken.items())])

    def __mul__(self, other: Additive | Local | int) -> Additive:
        return self.product(other)

    def __lshift__(self, places: int) -> Additive:
        return self.map(lambda part: part << places)


class Boolean(Shares):
    """Words of bits, shared with XOR."""

    plus, minus, times = "xor", "xor", "and"

    def negated(self, part: Local) -> Local:
        return part

    def __xor__(self, other: Boolean | Local | int) -> Boolean:
        return self.added(other)

    def __and__(self, other: Boolean | Local | int) -> Boolean:
        return self.product(other)

    def __or__(self, other: Boolean) -> Boolean:
        return self ^ other ^ (self & other)

    def __invert__(self) -> Boolean:
        return self ^ -1

    def __lshift__(self, places: int) -> Boolean:
        return self.map(lambda part: part << places)

    def bits(self, start: int, stop: int) -> Boolean:
        return self.map(lambda part: part.bits(start, stop))
