"""Write one party's bytecode from the schedule."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.compiler import select
from tercet.compiler.fuse import Fused, fuse, is_leaf
from tercet.compiler.nonces import Nonces
from tercet.compiler.schedule import Schedule, bindings, holds, operands, own_results
from tercet.compiler.simplify import itemsize
from tercet.expr import loop, packing
from tercet.expr.items import Item, recipe
from tercet.expr.loop import Layout, Operand
from tercet.expr.wide import limb_count
from tercet.ir.graph import Graph, Node
from tercet.ir.types import UINT64, Array
from tercet.ir.views import View
from tercet.kernels.clear import ClearCall
from tercet.kernels.copying import Copy
from tercet.kernels.elementwise import Elementwise
from tercet.kernels.tap import Tap
from tercet.vm.bytecode import (
    Apply,
    Block,
    Buffer,
    Exchange,
    Instruction,
    KeyName,
    Program,
    Require,
    Run,
    Tensor,
)


def emit(
    program: Graph, party: str, schedules: dict[Graph, Schedule], nonces: Nonces, guards: int
) -> Program:
    emitter = _Emitter(party, schedules, nonces, guards)
    emitter.program.main = main = emitter.block(program)
    with_results = _Writer(emitter, program, main)
    for position, node in own_results(program, party):
        emitter.program.outputs[position] = Tensor(
            with_results.buffer(node), node.dtype, node.shape
        )
    return emitter.program


@dataclass(frozen=True)
class _Seal:
    guards: list[int]

    def __call__(self, digests: Array) -> Any:
        return np.bitwise_xor.reduce(digests[self.guards])


class _Emitter:
    """What the blocks of one program share."""

    def __init__(
        self, party: str, schedules: dict[Graph, Schedule], nonces: Nonces, guards: int
    ) -> None:
        self.party, self.schedules, self.nonces = party, schedules, nonces
        self.program = Program(party, Block(Buffer(0, 0, 0), Buffer(0, 0, 0), 0), [])
        self.program.digests = self.digests = self.zeroed(2 * guards)
        self.buffers: dict[Node, Buffer] = {}
        self.blocks: dict[Graph, Block] = {}
        self.results: dict[tuple[Node | Graph, int], Buffer] = {}
        stages = (x for each in schedules.values() for s in each.segments for x in s.stages[party])
        self.picked = {  # The results of loops and calls that this party goes on to use.
            (x.args[0], x.params[0]) for stage in stages for x in stage if x.op == "result"
        }

    def new(self, count: int, size: int) -> Buffer:
        self.program.sizes.append(count * size)
        return Buffer(len(self.program.sizes) - 1, count, size)

    def define(self, node: Node) -> Buffer:
        buffer = self.buffers[node] = self.new(node.size, itemsize(node))
        if node.size == 0:
            self.program.zeroed.append(buffer)  # No kernel will ever write it.
        return buffer

    def zeroed(self, words: int) -> Buffer:
        self.program.zeroed.append(buffer := self.new(words, 8))
        return buffer

    def constant(self, node: Node, data: Array) -> None:
        self.program.constants.append((self.define(node), data))

    def key(self, name: KeyName) -> Buffer:
        if name not in self.program.keys:
            self.program.keys[name] = self.new(1, loop.KEY.itemsize)
        return self.program.keys[name]

    def block(self, graph: Graph, run: Node | None = None) -> Block:
        if graph not in self.blocks:
            block = self.blocks[graph] = Block(
                self.new(1, 8), self.new(1, 8), self.nonces.spans[graph], not graph.parent
            )
            _Writer(self, graph, block).write(run)
        return self.blocks[graph]


class _Writer:
    """Writes the block of one graph."""

    def __init__(self, shared: _Emitter, graph: Graph, block: Block) -> None:
        self.shared, self.graph, self.block = shared, graph, block
        self.party, self.buffers = shared.party, shared.buffers

    def add(self, *instructions: Instruction) -> None:
        self.block.instructions += instructions

    def move(self, source: Buffer, target: Buffer) -> None:
        if source != target and target.length:
            self.add(select.move(source, target))

    def buffer(self, node: Node) -> Buffer:
        """A leaf is stored only when something other than a loop first reads it."""
        if node not in self.buffers:
            if node.size:
                self.loop(Fused([node], {node}))
            else:
                self.shared.define(node)
        return self.buffers[node]

    def write(self, run: Node | None) -> None:
        schedule = self.shared.schedules[self.graph]
        if self.graph.parent:
            self.buffers[self.graph.parameters[0]] = self.block.index
        for segment in schedule.segments:
            for number, stage in enumerate(segment.stages[self.party]):
                for step in fuse(stage, self.party, schedule.stored[self.party]):
                    if isinstance(step, Fused):
                        self.loop(step)
                    elif not is_leaf(step, self.graph):
                        self.single(step)
                if number < len(segment.rounds):
                    self.exchange(segment.rounds[number])
            if segment.then:
                self.run(segment.then)
        if run and run.op == "loop":
            self.end_of_pass(run)
        elif run:
            for position, node in own_results(self.graph, self.party):
                self.shared.results[self.graph, position] = self.buffer(node)

    def exchange(self, messages: Sequence[Node]) -> None:
        exchange = Exchange({}, {})
        for node in messages:
            sender, receiver, _ = node.params[0]
            if sender == self.party and node.size:
                exchange.sends.setdefault(receiver, []).append(self.buffer(node))
            elif receiver == self.party and self.shared.define(node).length:
                exchange.receives.setdefault(sender, []).append(self.buffers[node])
        self.add(exchange)

    def run(self, node: Node) -> None:
        flag = node.body.condition
        if flag and not holds(self.party, flag):
            return
        for outer in self.shared.schedules[node.body].outer[self.party]:
            if outer.op != "constant":
                self.buffer(outer)
        for parameter, arg in bindings(node, self.party):
            self.move(
                self.buffer(arg), self.buffers.get(parameter) or self.shared.define(parameter)
            )
        block = self.shared.block(node.body, node)
        condition = self.buffers[flag] if flag else None
        self.add(Run(block, node.params[1], self.shared.nonces.offsets[node], condition))

    def end_of_pass(self, run: Node) -> None:
        """Stack what is stacked, and hand the carries on, all at once."""
        count, carries = run.params[1], self.graph.parameters[1:]
        kept = {self.buffers[carry].storage for carry in carries if carry in self.buffers}
        moves = []
        for position, node in own_results(self.graph, self.party):
            if position >= len(carries) and (run, position) not in self.shared.picked:
                continue
            source = self.buffer(node)
            if position >= len(carries):
                target = self.shared.new(count * node.size, source.itemsize)
                if node.size:
                    row = View((node.size,), (1,))
                    kernel = Copy(
                        row, source.itemsize, row, source.itemsize, (0, node.size), count - 1
                    )
                    self.add(Apply(kernel, (source, target, self.block.index)))
                else:
                    self.shared.program.zeroed.append(target)
            elif source != (target := self.buffers[carries[position]]):
                if source.storage in kept:
                    self.move(source, source := self.shared.new(source.length, source.itemsize))
                moves.append((source, target))
            self.shared.results[run, position] = target
        for source, target in moves:
            self.move(source, target)

    def single(self, node: Node) -> None:
        shared, args = self.shared, operands(node, self.party)
        match node.op:
            case "parameter" | "entry":
                pass
            case "input":
                shared.program.inputs[node.params[0]] = Tensor(
                    shared.define(node), node.dtype, node.shape
                )
            case "literal":
                shared.constant(node, node.params[0].array)
            case "table":
                shared.constant(
                    node, packing.pack(packing.unpack(node.params[0].array, 16), itemsize(node))
                )
            case "result" if args[0].op == "loop":
                self.buffers[node] = shared.results[args[0], node.params[0]]
            case "result":
                self.move(shared.results[args[0].body, node.params[0]], shared.define(node))
            case "verdict":
                self.add(Require(self.buffer(args[0]), None))
            case "probe":
                part = self.buffer(args[0])
                self.add(Apply(Tap(node.params[0], part.length, part.itemsize), (part,)))
            case "seal":
                rows, types = (
                    list(node.params[0]),
                    ((UINT64, (shared.digests.length // 2, 2)), (UINT64, (2,))),
                )
                kernel = ClearCall(_Seal(rows), types, node.source)
                self.add(Apply(kernel, (shared.digests, shared.define(node))))
            case _ if node.size == 0:
                shared.define(node)
            case "reshape" | "either" | "send" | "open":
                self.buffers[node] = self.buffer(args[0])
            case "view" if len(args) == 1 and node.params[0].is_dense:
                base = self.buffer(args[0])
                self.buffers[node] = base._replace(
                    length=node.size, first=base.first + node.params[0].offset
                )
            case _:
                sources = [self.buffer(arg) for arg in args]
                self.add(*select.instructions(node, sources, shared.define(node), shared.new))

    def loop(self, fused: Fused) -> None:
        own = _Loop(self)
        for node in fused.nodes:
            own.compute(node, node in fused.outputs)
        buffers, layouts = zip(*own.slots, strict=True)
        kernel = Elementwise(
            recipe(layouts, tuple(own.items)), tuple(own.numbers), fused.nodes[0].size
        )
        self.add(Apply(kernel, buffers), *own.requires)


class _Loop:
    """Describes a group of nodes as items, operands and numbers."""

    def __init__(self, writer: _Writer) -> None:
        self.writer, self.shared = writer, writer.shared
        self.items: list[Item] = []
        self.numbers: list[int] = []
        self.positions: dict[Node, int] = {}
        self.slots: dict[tuple[Buffer, Operand], int] = {}
        self.requires: list[Require] = []

    def slot(self, buffer: Buffer, operand: Operand) -> int:
        return self.slots.setdefault((buffer, operand), len(self.slots))

    def place(self, node: Node, item: Item) -> int:
        self.positions[node] = position = len(self.items)
        self.items.append(item)
        return position

    def read(self, node: Node) -> int:
        if node in self.positions:
            return self.positions[node]
        if is_leaf(node, self.writer.graph) and (
            node.op == "constant" or node not in self.shared.buffers
        ):
            return self.compute(node, False)
        return self.place(node, self.load(node, self.writer.buffer(node), "dense"))

    def load(self, node: Node, buffer: Buffer, layout: Layout) -> Item:
        slot = self.slot(buffer, Operand(layout, buffer.itemsize))
        width = 128 if min(node.width, 8 * buffer.itemsize) > 64 and node.is_ring else 64
        return Item("load", (), node.dtype, width, (), (slot,))

    def compute(self, node: Node, is_output: bool) -> int:
        item = self.item(node)
        if is_output and node.op not in ("check", "digest"):
            buffer = self.shared.define(node)
            item = item._replace(output=self.slot(buffer, Operand("dense", buffer.itemsize)))
        return self.place(node, item)

    def item(self, node: Node) -> Item:
        op, params, shared, limbs = node.op, node.params, self.shared, limb_count(node.width)
        if op == "unpack":
            return self.load(node, self.writer.buffer(node.args[0]), "bits")
        if op == "view":
            base = self.writer.buffer(node.args[0])
            first = base._replace(length=1, first=base.first + params[0].offset)
            return self.load(node, first, "single")
        args = tuple(map(self.read, node.args[: 1 if op in ("send", "decode") else None]))
        slots: list[int] = []
        numbers: list[int] = []
        if op == "constant" and not params[0]:
            op = "zero"
        elif op == "constant":
            numbers = [(params[0] >> 64 * limb) % 2**64 for limb in range(limbs)]
        elif op == "check":
            self.requires.append(Require(shared.zeroed(1), params[3]))
            slots = [self.slot(self.requires[-1].flags, loop.FLAGS)]
        elif op in ("draw", "digest"):
            slots += [self.slot(shared.key(params[0]), loop.KEY)]
            slots += [self.slot(self.writer.block.counter, loop.COUNTER)]
            if op == "digest":
                total, limbs = Buffer(shared.digests.storage, 1, 16, params[1]), 1
                slots += [self.slot(total, loop.DIGEST)]
            numbers = [shared.nonces.of_limb(node, limb) for limb in range(limbs)]
        self.numbers += numbers
        # The less an item says, the more loops are alike.
        params = () if numbers or op == "send" else params[:3]
        width = node.width if op in ("bits", "send") else 64 * limbs
        return Item(op, params, node.dtype, width, args, tuple(slots), len(numbers))
