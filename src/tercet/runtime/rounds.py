"""Carry one party's rounds over its links, so that no reveal overtakes an owner's refusal.

In one process a failed check stops every fiber at once. Over a network, a party that needs nothing
more from the owner would go on, and send its reveal. So in the round after a check, the owner sends
a frame, if only an empty one, to everyone who ever sends a reveal. An owner that refuses sends
nothing, so they get no further. Whoever reveals in that very round waits for the frame beforehand.
"""

import weakref
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tercet.compiler.pipeline import Compiled
from tercet.compiler.schedule import Segment
from tercet.ir.graph import Graph, Node
from tercet.protocols.circuit import TELLING
from tercet.runtime.network import Links
from tercet.runtime.network.link import Parts
from tercet.vm.machine import Round

Names = frozenset[str]
Frames = dict[str, Parts]


class _Stage(NamedTuple):
    owners: Names  # Who check values of their own in it.
    revealers: Names | None  # Who send a reveal in the round that ends it, if a round does.


class _Itinerary:
    """The stages of a program, in the order in which they run."""

    def __init__(self, compiled: Compiled) -> None:
        self.revealers = _revealers(x for messages, _ in compiled.rounds() for x in messages)
        self._segments = {
            graph: [(_stages(segment), segment.then) for segment in schedule.segments]
            for graph, schedule in compiled.schedules.items()
        }
        self._silent = {graph for graph in compiled.schedules if not any(compiled.rounds(graph))}

    def stages(self, graph: Graph, passes: int = 1) -> Iterator[_Stage]:
        # Without a round, one pass stands for all. Only its host knows how many a while loop has.
        for _ in range(1 if graph in self._silent else passes):
            for stages, then in self._segments[graph]:
                yield from stages
                if then:
                    yield from self.stages(then.body, then.params[1])


_itineraries = weakref.WeakKeyDictionary[Compiled, _Itinerary]()


def carry(fiber: Iterable[Round], links: Links, name: str, compiled: Compiled) -> Iterator[None]:
    """Run the fiber of the party `name`, pausing after each round."""
    if (itinerary := _itineraries.get(compiled)) is None:
        itinerary = _itineraries[compiled] = _Itinerary(compiled)
    stages = itinerary.stages(compiled.graph)

    def clearances(owners: Names, revealers: Names) -> tuple[Frames, Frames]:
        return (
            dict.fromkeys(revealers - {name} if name in owners else (), ()),
            dict.fromkeys(owners - {name} if name in revealers else (), ()),
        )

    for step in fiber:
        owners, revealers = next(stages)
        while revealers is None:
            more, revealers = next(stages)
            owners |= more
        if owners:
            links.exchange(*clearances(owners, revealers))
            sends, receives = clearances(owners, itinerary.revealers - revealers)
            links.exchange(sends | step.sends, receives | step.receives)
        else:
            links.exchange(step.sends, step.receives)
        yield


def _stages(segment: Segment) -> list[_Stage]:
    def owners(number: int) -> Names:
        return frozenset(
            party
            for party, stages in segment.stages.items()
            if any(node.op == "check" for node in stages[number])
        )

    ends = [*map(_revealers, segment.rounds), None]
    return [_Stage(owners(number), revealers) for number, revealers in enumerate(ends)]


def _revealers(messages: Iterable[Node]) -> Names:
    return frozenset(x.params[0].sender for x in messages if x.params[0].form in TELLING)
