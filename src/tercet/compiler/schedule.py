"""Put messages into rounds, and give each party its work between them.

There are as few rounds as the longest chain of messages allows. Within that, checks and results
come as early as they can, and all else as late: so the dealer does not run ahead and fill memory,
and a value is computed in the kernel that uses it. A party computes only what it needs. Loops and
calls divide a graph into segments, which run one after another.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tercet.compiler.simplify import EFFECTS
from tercet.ir.graph import Graph, Node
from tercet.ir.placements import EVERYONE


@dataclass
class Segment:
    """Stage 0, round 0, stage 1, ..., the last stage, and then perhaps a loop or call."""

    stages: dict[str, list[list[Node]]]
    rounds: list[list[Node]]
    then: Node | None


@dataclass
class Schedule:
    segments: list[Segment] = field(default_factory=list)
    stored: dict[str, set[Node]] = field(default_factory=dict)  # What outlives its own stage.
    outer: dict[str, list[Node]] = field(default_factory=dict)  # What a body reads from outside.


def schedule(program: Graph, parties: Sequence[str]) -> dict[Graph, Schedule]:
    schedules: dict[Graph, Schedule] = {}
    for graph in program.graphs():
        schedules[graph] = _Scheduler(graph, parties, schedules).run()
    return schedules


def holds(party: str, node: Node) -> bool:
    return party in node.holders or node.holders == EVERYONE


def operands(node: Node, party: str) -> Sequence[Node]:
    """What a party must have before it can make a node, other than a loop or call."""
    if node.op == "send":
        message = node.params[0]
        return (
            () if party == message.receiver else node.args[: None if party == message.sender else 1]
        )
    if node.op == "either":
        return [next(arg for arg in node.args if party in arg.holders)]
    return node.args


def bindings(run: Node, party: str) -> list[tuple[Node, Node]]:
    """The (parameter, argument) pairs of a loop or call that a party has to fill."""
    formal = run.body.parameters[run.op == "loop" :]
    return [(a, b) for a, b in zip(formal, run.args, strict=False) if a.width and holds(party, a)]


def own_results(graph: Graph, party: str) -> list[tuple[int, Node]]:
    """The results of a graph that a party has to provide, and their positions."""
    carries = graph.parameters[1:] if graph.parent else []
    deciding = [*carries, *graph.results[len(carries) :]]
    return [(k, graph.results[k]) for k, x in enumerate(deciding) if x.width and holds(party, x)]


def _is_scatter(node: Node) -> bool:
    """It uses up a permutation. Were it put off, a sort would hold those of all its passes."""
    return node.op == "index" and node.params == (True,)


class _Scheduler:
    def __init__(self, graph: Graph, parties: Sequence[str], bodies: dict[Graph, Schedule]) -> None:
        self.graph, self.parties, self.bodies = graph, parties, bodies
        self.runs = [node for node in graph.nodes if node.op in ("loop", "call")]
        self.wanted: dict[str, dict[Node, None]] = {party: {} for party in parties}
        self.result = Schedule(stored={party: set() for party in parties})

    def run(self) -> Schedule:
        for party in self.parties:
            self.want(party, [node for _, node in own_results(self.graph, party)])
        for nodes, then in zip(reversed(self.divided()), [None, *reversed(self.runs)], strict=True):
            for party in self.parties if then else ():
                assert then
                self.want(party, [arg for _, arg in bindings(then, party)])
                self.want(party, self.bodies[then.body].outer[party])
            self.result.segments.append(self.segment(nodes, then))
        self.result.segments.reverse()
        for party, wanted in self.wanted.items():
            self.result.outer[party] = [node for node in wanted if node.scope is not self.graph]
        return self.result

    def want(self, party: str, nodes: Sequence[Node]) -> None:
        """Note values that a later segment needs."""
        self.wanted[party].update(dict.fromkeys(nodes))
        self.result.stored[party].update(nodes)

    def divided(self) -> list[list[Node]]:
        """The nodes of each segment."""
        if not self.runs:
            return [self.graph.nodes]
        after = {run: position + 1 for position, run in enumerate(self.runs)}
        first = dict(after)
        for node in self.graph.nodes:
            if node not in after:
                first[node] = max([first.get(arg, 0) for arg in node.args], default=0)
        last = {node: first[node] for node in self.graph.results if node in first}
        segments: list[list[Node]] = [[] for _ in range(len(self.runs) + 1)]
        for node in reversed(self.graph.nodes):
            if node in after:
                at = after[node] - 1
            else:
                is_early = node.op in EFFECTS or node.op == "result" or node not in last
                at = first[node] if is_early else last[node]
                segments[at].append(node)
            for arg in node.args:
                last[arg] = min(last.get(arg, at), at)
        return [nodes[::-1] for nodes in segments]

    def segment(self, nodes: list[Node], then: Node | None) -> Segment:
        ready = self.earliest(nodes)
        due: dict[str, dict[Node, int]] = {party: {} for party in self.parties}
        count = 0
        for party, times in ready.items():
            wanted = [node for node in times if node in self.wanted[party]]
            early = [node for node in times if node.op in EFFECTS or _is_scatter(node)]
            count = max(count, max([times[node] for node in wanted + early], default=0))
            due[party] = {node: times[node] for node in early}
        segment = Segment(
            {party: [[] for _ in range(count + 1)] for party in self.parties},
            [[] for _ in range(count)],
            then,
        )
        for node in reversed(nodes):
            order = self.parties
            if node.op == "send":  # The receiver's need sets the sender's time.
                message = node.params[0]
                order = [message.receiver, *(name for name in order if name != message.receiver)]
            for party in order:
                times, stored = due[party], self.result.stored[party]
                if (
                    stage := times.get(node, count if node in self.wanted[party] else None)
                ) is None:
                    continue
                if node.op == "send" and party == message.receiver:
                    segment.rounds[stage - 1].append(node)
                    due[message.sender][node] = min(due[message.sender].get(node, count), stage - 1)
                    self.result.stored[message.sender].add(node)
                    continue
                segment.stages[party][stage].append(node)
                for arg in operands(node, party):
                    if arg not in ready[party]:
                        self.wanted[party][arg] = None
                        stored.add(arg)
                    elif (known := times.setdefault(arg, stage)) != stage:
                        times[arg] = min(known, stage)
                        stored.add(arg)
        for group in (*segment.rounds, *(x for stages in segment.stages.values() for x in stages)):
            group.reverse()
        return segment

    def earliest(self, nodes: list[Node]) -> dict[str, dict[Node, int]]:
        """The first stage in which each holder could have each value."""
        ready: dict[str, dict[Node, int]] = {party: {} for party in self.parties}
        for node in nodes:
            receiver = node.params[0].receiver if node.op == "send" else None
            for party in self.parties if node.holders == EVERYONE else node.holders:
                if party != receiver:
                    times, stage = ready[party], 0
                    for arg in operands(node, party):
                        stage = max(stage, times.get(arg, 0))
                    times[node] = stage
            if receiver:
                ready[receiver][node] = ready[node.params[0].sender][node] + 1
            if node.op == "verdict":  # The judge announces a bad one before it stops.
                stage = max(times[node] for times in ready.values())
                for times in ready.values():
                    times[node] = stage
        return ready
