"""The language that protocols are written in: ring tensors that some parties hold in the clear.

A value is known to a set of holders, and an op on two values is known to those who hold both. So
a step that two parties take alike is written once, and nothing moves but by `send`. Tensors are
flat, and arithmetic is modulo 2^128; the compiler later keeps only the bits that are needed.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tercet.expr import packing
from tercet.ir.disclosures import Check, Disclosure, Incidental
from tercet.ir.graph import Builder, Graph, Node
from tercet.ir.placements import EVERYONE, Holders, common
from tercet.ir.types import RING, WIDEST, Array, Literal
from tercet.ir.views import View
from tercet.kernels.planes import word_count
from tercet.vm.bytecode import KeyName

MODULUS = 2**WIDEST


# The forms of message that tell their receiver about the data, so that a refusal must stop them.
TELLING = ("reveal", "reply", "tags")


class Message(NamedTuple):
    """The params of a `send`. Its `form` is "masked", or the kind of disclosure that it is."""

    sender: str
    receiver: str
    form: str


class Circuit(Builder):
    """Builds the host graph."""

    def __init__(self, parties: Sequence[str]) -> None:
        super().__init__()
        self.parties = tuple(parties)
        self.disclosures: list[Disclosure] = []
        self.clear_checks: list[Check] = []
        self.guards: list[Check] = []  # In the order of their digests.
        self.kept: dict[Node, Any] = {}  # The encoding of each logical value that is kept.
        self._masked: dict[tuple[Any, ...], tuple[Local, Local]] = {}

    def derive(self, op: str, args: Sequence[Node], params: tuple[Any, ...], size: int) -> Local:
        holders = functools.reduce(common, [arg.holders for arg in args], EVERYONE)
        assert holders, f"nobody holds all operands of {op}"
        return Local(self, self.add(op, args, params, RING, (size,), holders))

    def constant(self, value: int, size: int) -> Local:
        return self.derive("constant", (), (value % MODULUS,), size)

    def table(self, values: Array) -> Local:
        """A public array of integers, of any dtype that holds them."""
        if values.size == 0 or (values == values.flat[0]).all():
            return self.constant(int(values.flat[0]) if values.size else 0, values.size)
        if values.dtype == object:
            data = packing.from_integers(values, 16)
        else:
            high = np.where(values < 0, -1, 0).astype(np.uint64)
            data = packing.pack([values.astype(np.uint64), high], 16)
        return self.derive("table", (), (Literal(data),), values.size)

    def draw(self, holders: Holders, size: int, scope: Graph | None = None) -> Local:
        """Fresh uniform values, which the holders of a key compute alike."""
        key, scope = KeyName(holders), scope or self.scope
        return Local(self, self.add("draw", (), (key,), RING, (size,), holders, fresh_in=scope))

    def hide(self, x: Local, key: Holders, to: Sequence[str], op: str) -> tuple[Local, Local]:
        """Send x less a fresh mask to parties that lack the mask's key. Returns both.

        A value is hidden once, however often it is needed, and outside any loop that it is
        constant in: the same message again would tell nobody anything.
        """
        memo = (x.node, key, tuple(to), op)
        if memo not in self._masked:
            mask = self.draw(key, x.size, x.node.scope)
            message = x.combine(op, mask)
            for receiver in to:
                message = message.send(receiver)
            self._masked[memo] = message, mask
        return self._masked[memo]

    def disclose_once(self, receivers: Sequence[str], what: str) -> None:
        """Declare what a protocol shows, however often the current line runs it."""
        if (disclosure := Incidental(tuple(receivers), what, self.source)) not in self.disclosures:
            self.disclosures.append(disclosure)

    def send(self, x: Node, message: Message, after: Sequence[Node] = ()) -> Node:
        assert message.sender in x.holders and message.receiver not in x.holders
        holders = x.holders | {message.receiver}
        return self.add("send", (x, *after), (message,), x.dtype, x.shape, holders)

    def concatenate(self, pieces: Sequence[Local], outer: int = 1) -> Local:
        """Join tensors of shape (outer, any) along their second axis."""
        pieces = [piece for piece in pieces if piece.size] or pieces[:1]
        if len(pieces) == 1:
            return pieces[0]
        size = sum(piece.size for piece in pieces)
        return self.derive("concatenate", [piece.node for piece in pieces], (outer,), size)


class Local:
    """A ring tensor that its holders know."""

    __slots__ = ("circuit", "node")

    def __init__(self, circuit: Circuit, node: Node) -> None:
        self.circuit, self.node = circuit, node

    @property
    def size(self) -> int:
        return self.node.size

    @property
    def holders(self) -> Holders:
        return self.node.holders

    @property
    def value(self) -> int | None:
        """The value of every element, if this is a constant."""
        return self.node.params[0] if self.node.op == "constant" else None

    def send(
        self, receiver: str, form: str = "masked", sender: str = "", after: Sequence[Node] = ()
    ) -> Local:
        sender = sender or min(self.origin().holders)
        return Local(
            self.circuit, self.circuit.send(self.node, Message(sender, receiver, form), after)
        )

    def origin(self) -> Node:
        """This value before it was sent to anyone."""
        node = self.node
        while node.op == "send":
            node = node.args[0]
        return node

    def combine(self, op: str, other: Local | int) -> Local:
        if isinstance(other, int):
            other = self.circuit.constant(other, self.size)
        assert self.size == other.size
        if op != "subtract" and self.value is not None and other.value is None:
            return other.combine(op, self)
        value = other.value
        if value == 0:
            return other if op in ("multiply", "and") else self
        if value is not None and self.value is not None:
            return self.circuit.constant(_FOLDS[op](self.value, value), self.size)
        if op == "multiply" and value is not None and value.bit_count() == 1:
            return self << value.bit_length() - 1
        for hidden, mask in (self, other), (other, self):  # An owner need not unmask its own value.
            origin = hidden.origin()
            is_undone = _UNDONE_BY.get(origin.op) == op and origin.args[1] is mask.node
            if is_undone and common(self.holders, other.holders) == origin.args[0].holders:
                return Local(self.circuit, origin.args[0])
        return self.circuit.derive(op, (self.node, other.node), (), self.size)

    def __add__(self, other: Local | int) -> Local:
        return self.combine("add", other)

    def __sub__(self, other: Local | int) -> Local:
        return self.combine("subtract", other)

    def __rsub__(self, other: int) -> Local:
        return self.circuit.constant(other, self.size) - self

    def __mul__(self, other: Local | int) -> Local:
        return self.combine("multiply", other)

    def __and__(self, other: Local | int) -> Local:
        return self.combine("and", other)

    def __xor__(self, other: Local | int) -> Local:
        return self.combine("xor", other)

    def __invert__(self) -> Local:
        return self ^ -1

    def __neg__(self) -> Local:
        if self.node.op == "subtract" and Local(self.circuit, self.node.args[0]).value == 0:
            return Local(self.circuit, self.node.args[1])
        return 0 - self

    def __lshift__(self, places: Local | int) -> Local:
        if isinstance(places, Local):
            return self._make("shift_left_by", (), self.size, places)
        if self.value is not None:
            return self.circuit.constant(self.value << places, self.size)
        return self._make("shift_left", (places,), self.size) if places else self

    def __rshift__(self, places: Local) -> Local:
        return self._make("shift_right_by", (), self.size, places)

    def bits(self, start: int, stop: int) -> Local:
        """The number that bits start to stop make."""
        if self.value is not None or start >= stop:
            return self.circuit.constant((self.value or 0) % 2**stop >> start, self.size)
        return self._make("bits", (start, stop - start), self.size)

    def view(self, view: View, index: Node | None = None, step: int = 0, last: int = 0) -> Local:
        """With a public `index` of at most `last`, the view lies that many steps further on."""
        if self.value is not None or view.size == 0:
            return self.circuit.constant(self.value or 0, view.size)
        if index is None and view.is_dense and view.size == self.size:
            return self
        args = (self.node,) if index is None else (self.node, index)
        return self.circuit.derive("view", args, (view, step, last), view.size)

    def take(self, indices: Local, *, scatter: bool = False) -> Local:
        """self[indices], or the inverse permutation of that."""
        if self.value is not None:
            return self.circuit.constant(self.value, indices.size)
        return self._make("index", (scatter,), indices.size, indices)

    def sum(self, shape: tuple[int, int, int], *, running: bool = False) -> Local:
        """Sum over the middle axis of this shape."""
        outer, length, inner = shape
        if length == 1:
            return self
        if running:
            return self._make("running_sum", (shape,), self.size)
        return self._make("sum", (shape,), outer * inner)

    def matmul(self, other: Local, shape: tuple[int, int, int, int]) -> Local:
        """(batch, rows, length) @ (batch, length, columns)."""
        batch, rows, _, columns = shape
        return self._make("matmul", (shape,), batch * rows * columns, other)

    def planes(self, positions: Sequence[int]) -> Local:
        """For each position, that bit of all elements, packed 64 to a word."""
        return self._make("planes", (tuple(positions),), len(positions) * word_count(self.size))

    def unpack(self, count: int) -> Local:
        """The first `count` bits of a plane, as zeros and ones."""
        if self.value in (0, MODULUS - 1):
            return self.circuit.constant(int(self.value != 0), count)
        return self._make("unpack", (), count)

    def _make(self, op: str, params: tuple[Any, ...], size: int, *others: Local) -> Local:
        """An op whose result is zero if this operand is."""
        if self.value == 0 or size == 0 or self.size == 0:
            return self.circuit.constant(0, size)
        return self.circuit.derive(op, [self.node, *(x.node for x in others)], params, size)


_UNDONE_BY = {"subtract": "add", "xor": "xor"}
_FOLDS = {
    "add": int.__add__,
    "subtract": int.__sub__,
    "multiply": int.__mul__,
    "and": int.__and__,
    "xor": int.__xor__,
}
