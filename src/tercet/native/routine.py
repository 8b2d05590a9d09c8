"""A small writer of LLVM text for one native routine.

Every routine is `void(words, begin, end, scratch)`: it does the units of work from begin to end,
and finds its operands' addresses, then its scalars, in `words`. In a batch, the word before those
is the number of operands. `scratch` is the calling thread's own memory, for a routine that asks for
it: none allocates, so none can fail.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from tercet.native.processor import Processor

LANES = 8
WORDS = "<8 x i64>"


@dataclass(frozen=True)
class Word:
    """A 64-bit scalar, whose operators write the instructions that compute it."""

    routine: Routine
    name: str

    def __str__(self) -> str:
        return self.name

    def apply(self, instruction: str, other: Word | int) -> Word:
        return self.routine.scalar(f"{instruction} i64 {self}, {other}")

    def __add__(self, other: Word | int) -> Word:
        return self.apply("add", other)

    def __sub__(self, other: Word | int) -> Word:
        return self.apply("sub", other)

    def __mul__(self, other: Word | int) -> Word:
        return self.apply("mul", other)

    def __floordiv__(self, other: Word | int) -> Word:
        return self.apply("udiv", other)

    def __mod__(self, other: Word | int) -> Word:
        return self.apply("urem", other)

    def __and__(self, other: Word | int) -> Word:
        return self.apply("and", other)

    def __rshift__(self, other: Word | int) -> Word:
        return self.apply("lshr", other)

    def at_most(self, other: Word | int) -> Word:
        return self.routine.scalar(f"call i64 @llvm.umin.i64(i64 {self}, i64 {other})")


@dataclass
class Iteration:
    """A loop's index and carried values. The body assigns the next values to `carried`."""

    index: Word
    carried: list[str]


class Routine:
    def __init__(self, processor: Processor, lanes: int = LANES) -> None:
        self.processor, self.lanes = processor, lanes
        self.begin, self.end = Word(self, "%begin"), Word(self, "%end")
        self.scratch = "%scratch"
        self._entry: list[str] = []
        self._lines: list[str] = []
        self._once: dict[str, str] = {}
        self._declared: dict[str, str] = {}
        self.block = "entry"
        self._numbers = itertools.count()

    def do(self, instruction: str) -> str:
        """Write an instruction, and return the name of its result."""
        name = f"%v{next(self._numbers)}"
        self.effect(f"{name} = {instruction}")
        return name

    def effect(self, instruction: str) -> None:
        if call := re.search(r"call (.+?) (@[\w.]+)\((.*)\)", instruction):
            types = ", ".join(re.findall(r"(?:^|, )(<\d+ x \w+>|\w+) [^,]+", call[3]))
            self._declared.setdefault(call[2], f"declare {call[1]} {call[2]}({types})")
        self._lines.append(instruction)

    def once(self, instruction: str) -> str:
        """Like `do`, for an instruction that is computed once, before all loops."""
        if instruction not in self._once:
            self._once[instruction] = self.do(instruction)
            self._entry.append(self._lines.pop())
        return self._once[instruction]

    def scalar(self, instruction: str) -> Word:
        return Word(self, self.do(instruction))

    def word(self, position: int, kind: str = "i64") -> Word:
        address = self.once(f"getelementptr i64, ptr %words, i64 {position}")
        return Word(self, self.once(f"load {kind}, ptr {address}"))

    def words(self, start: int, count: int) -> list[Word]:
        return [self.word(start + k) for k in range(count)]

    def pointer(self, position: int) -> str:
        return self.word(position, "ptr").name

    def stack(self, size: int) -> str:
        self._entry.append(f"%v{(number := next(self._numbers))} = alloca [{size} x i8], align 64")
        return f"%v{number}"

    def at(self, pointer: str, index: Word | int, itemsize: int) -> str:
        return self.do(f"getelementptr [{itemsize} x i8], ptr {pointer}, i64 {index}")

    def splat(self, scalar: Word | str, kind: str = "i64", lanes: int = 0) -> str:
        """A vector of copies, made before all loops if the scalar is."""
        lanes = lanes or self.lanes
        write = self.once if str(scalar) in self._once.values() else self.do
        vector = f"<{lanes} x {kind}>"
        first = write(f"insertelement {vector} poison, {kind} {scalar}, i32 0")
        return write(
            f"shufflevector {vector} {first}, {vector} poison, <{lanes} x i32> zeroinitializer"
        )

    def shuffle(self, kind: str, first: str, second: str, picks: Sequence[int]) -> str:
        mask = ", ".join(f"i32 {pick}" if pick >= 0 else "i32 poison" for pick in picks)
        return self.do(
            f"shufflevector {kind} {first}, {kind} {second}, <{len(picks)} x i32> <{mask}>"
        )

    def join(self, parts: Sequence[str], element: str, lanes: int) -> str:
        """Concatenate a power of two of vectors with `lanes` elements each."""
        while len(parts) > 1:
            kind, pairs = f"<{lanes} x {element}>", zip(parts[::2], parts[1::2], strict=True)
            lanes *= 2
            parts = [self.shuffle(kind, a, b, range(lanes)) for a, b in pairs]
        return parts[0]

    def copy(self, target: str, source: str, size: Word) -> None:
        self.effect(
            f"call void @llvm.memcpy.p0.p0.i64(ptr {target}, ptr {source}, i64 {size}, i1 0)"
        )

    @contextmanager
    def loop(
        self,
        start: Word | int,
        stop: Word | int,
        step: int = 1,
        carried: Sequence[str] = (),
        kind: str = WORDS,
    ) -> Iterator[Iteration]:
        """`for index in range(start, stop, step)`. Afterwards `carried` holds the last values."""
        number, before = next(self._numbers), self.block
        head, body, after = (f"{name}{number}" for name in ("head", "body", "after"))
        names = [f"%c{number}.{k}" for k in range(len(carried))]
        iteration = Iteration(Word(self, f"%i{number}"), list(names))
        self._lines += [f"br label %{head}", f"{head}:"]
        phis_at = len(self._lines)
        more = self.do(f"icmp slt i64 {iteration.index}, {stop}")
        self._lines += [f"br i1 {more}, label %{body}, label %{after}", f"{body}:"]
        self.block = body
        yield iteration
        phis = [(iteration.index, "i64", start, iteration.index + step)]
        rows = [*phis, *zip(names, itertools.repeat(kind), carried, iteration.carried)]
        self._lines[phis_at:phis_at] = [
            f"{name} = phi {of} [{first}, %{before}], [{later}, %{self.block}]"
            for name, of, first, later in rows
        ]
        self._lines += [f"br label %{head}", f"{after}:"]
        self.block, iteration.carried = after, names

    @contextmanager
    def rarely(self, condition: str, kinds: Sequence[str] = ()) -> Iterator[list[str]]:
        """`if condition`. The body fills in values of these types; if it is skipped they are 0."""
        number, before, values = next(self._numbers), self.block, list[str]()
        self.block, after = f"rare{number}", f"after{number}"
        weights = '!prof !{!"branch_weights", i32 1, i32 1000}'
        self._lines.append(f"br i1 {condition}, label %{self.block}, label %{after}, {weights}")
        self._lines.append(f"{self.block}:")
        yield values
        self._lines += [f"br label %{after}", f"{after}:"]
        values[:] = [
            self.do(f"phi {kind} [{value}, %{self.block}], [zeroinitializer, %{before}]")
            for kind, value in zip(kinds, values, strict=True)
        ]
        self.block = after

    def text(self) -> str:
        head = "define void @routine(ptr %words, i64 %begin, i64 %end, ptr %scratch) #0 {"
        attributes = 'attributes #0 = { nounwind "min-legal-vector-width"="512" }'
        body = ["entry:", *self._entry, *self._lines, "ret void", "}"]
        return "\n".join([head, *body, *self._declared.values(), attributes])
