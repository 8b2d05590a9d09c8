"""The verifier accepts a sound program, and rejects each kind of damage to it."""

import numpy as np
import pytest

from tercet.expr import aes
from tercet.expr.items import Item, Recipe
from tercet.expr.loop import COUNTER, DIGEST, KEY, Operand, load
from tercet.ir.errors import BytecodeError
from tercet.ir.types import RING, UINT64
from tercet.ir.views import View
from tercet.kernels.base import READ_SLACK, WRITE_SLACK
from tercet.kernels.copying import Copy
from tercet.kernels.elementwise import Elementwise
from tercet.kernels.indexing import Index
from tercet.kernels.mapped import Mapped
from tercet.kernels.reductions import Sum
from tercet.vm.bytecode import (
    Apply,
    Block,
    Buffer,
    Exchange,
    KeyName,
    Program,
    Require,
    Run,
    Tensor,
)
from tercet.vm.machine import Machine
from tercet.vm.verifier import verify

NAME, ROW, DENSE = KeyName(frozenset("ab")), View.of((8,)), Operand("dense", 8)


def item(op, *args, **wiring):
    return Item(op, (), RING, 64, args, **wiring)


def fused(operands, *items, numbers=(), count=8):
    return Elementwise(Recipe(tuple(operands), items), numbers, count)


def move(source, target, kernel=None):
    return Apply(kernel or Copy(ROW, 8, ROW, 8), (source, target))


class Sample:
    """Each of three passes adds a draw to the input, and stacks the result."""

    def __init__(self):
        self.sizes = []
        self.main = Block(self.new(1), self.new(1), 20)
        self.body = Block(self.new(1), self.new(1), 4)
        self.key, self.total, self.table = self.new(1, 176), self.new(1, 16), self.new(8)
        self.x, self.y, self.spare, self.stack = (self.new(n) for n in (8, 8, 16, 24))
        stack = Apply(Copy(ROW, 8, ROW, 8, (0, 8), 2), (self.y, self.stack, self.body.index))
        self.body.instructions += [self.draw(self.body, 0, self.y), stack]
        self.main.instructions += [self.digest(0), Run(self.body, 3, 8)]
        self.program = Program(
            "a",
            self.main,
            self.sizes,
            {"x": Tensor(self.x, UINT64, (8,))},
            {0: Tensor(self.stack, UINT64, (24,))},
            {NAME: self.key},
            [(self.table, np.arange(8))],
            [self.total],
            places=[512 * k for k in range(len(self.sizes))],
            memory=512 * len(self.sizes) + READ_SLACK,
        )

    def new(self, length, itemsize=8):
        self.sizes.append(length * itemsize)
        return Buffer(len(self.sizes) - 1, length, itemsize)

    def draw(self, block, offset, target):
        items = item("draw", slots=(0, 1), numbers=1), item("load", slots=(2,))
        items += (item("add", 0, 1, output=3),)
        kernel = fused([KEY, COUNTER, DENSE, DENSE], *items, numbers=(offset,))
        return Apply(kernel, (self.key, block.counter, self.x, target))

    def digest(self, offset):
        items = item("load", slots=(2,)), item("digest", 0, slots=(0, 1, 3), numbers=1)
        kernel = fused([KEY, COUNTER, DENSE, DIGEST], *items, numbers=(offset,))
        return Apply(kernel, (self.key, self.main.counter, self.x, self.total))

    def first(self, *steps):
        self.main.instructions[:0] = steps

    def put(self, buffer, onto, distance=0):
        self.program.places[buffer.storage] = self.program.places[onto.storage] + distance

    def half(self, start):
        return move(self.x, self.spare, Copy(ROW, 8, ROW._replace(offset=start), 8))

    def read_spare(self):
        return Exchange({"b": [self.spare]}, {})


def test_each_pass_of_the_sound_program_draws_its_own_blocks():
    machine, key, x = Machine(Sample().program), bytes(range(16)), np.arange(8, dtype=UINT64)
    assert list(machine.fiber({"x": x}, {NAME: key})) == []
    expected = aes.reference_stream(key, 8, 24) + np.tile(x, 3)
    assert np.array_equal(machine.outputs([0])[0], expected)
    assert not machine.bytes_of(machine.program.keys[NAME]).any()


@pytest.mark.parametrize("tuned", [True, False])
def test_an_operand_may_be_longer_than_its_kernel_needs(tuned):
    s = Sample()
    s.main.instructions[:] = [s.half(0), s.half(8), move(s.spare, s.y, Sum((8, 1, 1), (8, 8)))]
    s.program.outputs[0] = Tensor(s.y, UINT64, (8,))
    machine = Machine(s.program, tuned=tuned)
    list(machine.fiber({"x": np.arange(8, dtype=UINT64)}, {NAME: bytes(16)}))
    assert machine.outputs([0])[0].tolist() == list(range(8))


def test_memory_may_be_reused_after_its_last_read():
    s = Sample()
    s.put(s.spare, s.y)
    s.first(s.half(0), s.half(8), s.read_spare())
    assert verify(s.program) is None


def spoil_in_the_next_pass(s):
    s.put(s.spare, s.x)
    s.body.instructions.append(Exchange({}, {"b": [s.spare]}))


def spoil_the_rows_stacked_so_far(s):
    s.put(s.spare, s.stack)
    s.body.instructions.insert(0, Exchange({}, {"b": [s.spare]}))


def spoil_the_first_half(s):
    s.put(s.y, s.spare)
    s.first(s.half(0), move(s.x, s.y), s.half(8), s.read_spare())


def store_twice(s, first, second):
    kernel = fused([DENSE] * 3, item("load", slots=(0,), output=1), item("add", 0, 0, output=2))
    s.first(Apply(kernel, (s.x, first, second)))


def store_in_one_place(s):
    s.put(s.spare, s.y)
    store_twice(s, s.y, s.spare._replace(length=8, first=8))


def store_many_in_a_single(s):
    kernel = fused([DENSE, COUNTER], item("load", slots=(0,), output=1))
    s.first(Apply(kernel, (s.x, s.y._replace(length=1, first=7))))


def drawing(*numbers, key=lambda s: s.key):
    draw = Item("draw", (), RING, 128, slots=(0, 1), numbers=2, output=2)
    kernel = fused([KEY, COUNTER, Operand("dense", 16)], draw, numbers=numbers)

    def damage(s):
        s.main.span = 28
        s.first(Apply(kernel, (key(s), s.main.counter, Buffer(s.spare.storage, 8, 16))))

    return damage


def wipe_the_result_with_the_key(s):
    s.main.instructions[:] = [s.digest(0), move(s.x, s.y)]
    s.program.outputs[0] = Tensor(s.y, UINT64, (8,))
    s.put(s.y, s.key)


def call_itself(s):
    s.body.span = 0
    s.body.instructions[:] = [Run(s.body, 1, 0)]


def copying(source=ROW, target=ROW):
    return lambda s: s.first(move(s.x, s.y, Copy(source, 8, target, 8)))


def moving(steps, last):
    kernel = Copy(ROW, 8, ROW, 8, steps, last)
    return lambda s: s.first(Apply(kernel, (s.x, s.y, s.main.index)))


def running(passes, offset):
    return lambda s: s.main.instructions.__setitem__(1, Run(s.body, passes, offset))


FLAG = Buffer(7, 1, 1)


def quiet(sample, *steps):
    return Block(sample.body.index, sample.body.counter, 0, instructions=list(steps))


def mapping(view, dtype=UINT64):
    return lambda s: s.first(Apply(Mapped(load(0) + 1, (8,), (view,), (dtype,)), (s.x, s.y)))


DAMAGE = {
    "a storage has no place": [lambda s: s.program.places.pop()],
    "a storage is out of bounds": [
        lambda s: s.put(s.x, s.main.index, -64),
        lambda s: setattr(s.program, "memory", s.program.memory - 200),
    ],
    "misaligned": [lambda s: s.put(s.total, s.total, 4)],
    "has no storage": [
        lambda s: s.first(move(s.x, s.y._replace(storage=99))),
        lambda s: s.first(move(s.x._replace(storage=-1), s.y)),
    ],
    "a buffer is out of bounds": [
        lambda s: s.first(move(s.x._replace(first=1), s.y)),
        lambda s: s.first(move(s.x, s.y._replace(first=-1))),
        lambda s: s.first(Exchange({}, {"b": [s.y._replace(length=9)]})),
    ],
    "a view is out of bounds": [
        mapping(View((8,), (-1,))),
        copying(View((8,), (-1,), 6)),
        moving((-1, 0), 1),
        moving((0, 0), -1),
    ],
    "an index is out of bounds": [
        lambda s: s.first(Apply(Index(False, 8, 0, (8, 8, 8)), (s.table, s.x, s.y)))
    ],
    "differ in shape": [mapping(View((4,), (1,))), copying(target=View.of((4,)))],
    "wrong number of operands": [lambda s: s.first(Apply(Copy(ROW, 8, ROW, 8), (s.x,)))],
    "wrong type": [
        mapping(ROW, np.dtype(np.int64)),
        lambda s: s.first(move(s.x, Buffer(s.y.storage, 16, 4))),
    ],
    "too small": [
        mapping(View((8,), (2,))),
        copying(View((8,), (2,))),
        copying(target=View((8,), (1,), 1)),
        moving((1, 0), 1),
    ],
    "would spill": [
        lambda s: s.first(s.draw(s.main, 0, s.spare._replace(length=8))),
        store_many_in_a_single,
    ],
    "a number is missing": [drawing(20)],
    "has no key": [drawing(20, 24, key=lambda s: Buffer(s.stack.storage, 1, 176))],
    "no storage of its own": [
        lambda s: s.first(Run(Block(s.body.index, s.main.counter, 0), 1, 0)),
        lambda s: setattr(s.body, "index", s.body.counter),
    ],
    "a constant has the wrong size": [lambda s: s.program.constants.append((s.y, np.arange(9)))],
    "a key has the wrong size": [lambda s: s.program.keys.update({NAME: s.y})],
    "a tensor has the wrong size": [lambda s: s.program.inputs.update(x=Tensor(s.x, UINT64, (9,)))],
    "flags are one word": [lambda s: s.first(Require(s.x, None))],
    "a counter is one word": [lambda s: setattr(s.main, "index", s.y)],
    "operands alias": [
        lambda s: s.first(move(s.x, s.x)),
        lambda s: store_twice(s, s.y, s.y),
        store_in_one_place,
    ],
    "messages alias": [
        lambda s: s.first(Exchange({"b": [s.x]}, {"c": [s.x]})),
        lambda s: s.first(Exchange({}, {"b": [s.y], "c": [s.y]})),
    ],
    "is overwritten": [
        lambda s: s.first(move(s.x, s.table)),
        lambda s: s.first(move(s.table, s.x)),
        lambda s: s.first(Exchange({}, {"b": [s.key]})),
        lambda s: s.body.instructions.append(Exchange({}, {"b": [s.body.counter]})),
    ],
    "has no value": [
        lambda s: s.first(move(s.spare, s.y)),
        lambda s: s.first(s.read_spare()),
        lambda s: s.first(s.half(0), s.read_spare()),
        lambda s: s.body.instructions.reverse(),
        lambda s: s.program.zeroed.clear(),
        lambda s: s.main.instructions.pop(),
        lambda s: s.put(s.y, s.x),
        lambda s: s.put(s.y, s.x, -WRITE_SLACK - 56),
        lambda s: s.put(s.y, s.table),
        lambda s: s.put(s.y, s.main.counter),
        spoil_in_the_next_pass,
        spoil_the_rows_stacked_so_far,
        spoil_the_first_half,
        wipe_the_result_with_the_key,
    ],
    "share a nonce": [
        running(3, 7),
        drawing(20, 20),
        running(4, 8),
        lambda s: s.first(s.draw(s.main, 6, s.y)),
        lambda s: s.first(s.draw(s.main, 12, s.y)),
        lambda s: s.first(s.digest(0)),
        lambda s: s.first(Run(s.body, 3, 8)),
        lambda s: setattr(s.body, "span", 3),
    ],
    "wrong base": [lambda s: s.body.instructions.append(s.draw(s.main, 0, s.y))],
    "streams would repeat": [lambda s: setattr(s.main, "span", 2**64)],
    "wrong number of times": [running(0, 8)],
    "nest too deeply": [call_itself],
    "condition is one byte": [lambda s: s.first(Run(quiet(s), 1, 0, s.x))],
    "would know of a round": [lambda s: s.first(Run(quiet(s, Exchange({}, {})), 1, 0, FLAG))],
}


@pytest.mark.parametrize(
    ("fault", "damage"),
    [
        pytest.param(fault, damage, id=f"{fault} {k}")
        for fault, kinds in DAMAGE.items()
        for k, damage in enumerate(kinds)
    ],
)
def test_planted_damage_is_rejected(fault, damage):
    sample = Sample()
    damage(sample)
    with pytest.raises(BytecodeError, match=fault):
        Machine(sample.program)
