"""Random programs on awkward magnitudes, with exact bounds on all that they may return."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

import tercet as tc
from random_operations import ANYTHING, Operation, point
from tercet.ir.intervals import Interval, around_zero

SIZE = 4
INTEGERS = ["int8", "uint8", "int32", "int64", "int64", "uint64"]
GRID = 2**256  # Bounds are rounded outwards to this, or their fractions would grow without end.


class Value(NamedTuple):
    """An interval for each element. `is_tame` if its line permits no refusal."""

    dtype: np.dtype
    cells: list
    is_tame: bool


class Line(NamedTuple):
    name: str
    operation: Operation
    operands: list  # Names of variables, or source text of constants.

    @property
    def expression(self):
        return self.operation.template.format(*self.operands)


class Program:
    """If it is to be `tame`, its values stay within 2^integral and their bounds."""

    def __init__(self, random, fixed, operations, *, tame):
        self.random, self.fixed, self.operations, self.tame = random, fixed, operations, tame
        self.unit, self.limit = Fraction(1, 2**fixed.fractional), 2**fixed.integral
        self.inputs, self.bounds, self.values, self.text = {}, [], {}, []
        for name in "xyz"[: random.randint(1, 3)]:
            self.add_input(name)
        for number in range(random.randint(1, 10)):
            if random.random() < 0.12:
                self.add_loop(f"v{number}")
            elif line := self.new_line(f"v{number}", self.values):
                self.text.append(f"{line.name} = {self.spread(line)}")
        self.results = list(dict.fromkeys([list(self.values)[-1], self.pick(self.values)]))

    def __str__(self):
        lines = [*self.text, f"return [{', '.join(self.results)}]"]
        return "\n    ".join([f"def function({', '.join(self.inputs)}):", *lines])

    @property
    def may_be_refused(self):
        return not all(value.is_tame for value in self.values.values())

    def function(self):
        scope = {"np": np, "tc": tc}
        exec(compile(str(self), "program", "exec"), scope)
        return scope["function"]

    def number(self, largest):
        """At or beside a power of two, most often one where something changes."""
        random, unit = self.random, float(self.unit)
        top, bottom = math.floor(math.log2(largest)), -self.fixed.fractional
        exponent = random.choice([top, top, top // 2, 0, bottom, bottom // 2, None, None])
        size = 2.0 ** (random.randint(min(bottom - 3, top), top) if exponent is None else exponent)
        nearby = [size, size, size - unit, size + unit, size * random.random(), largest, 0]
        return random.choice([-1, 1]) * float(min(abs(random.choice(nearby)), largest))

    def add_input(self, name):
        random, limit = self.random, self.limit
        dtype = np.dtype(random.choice(INTEGERS) if random.random() < 0.3 else float)
        # Proved intervals of every width, most often those that nearly fill a ring.
        width = random.choice([63, 126, 126, random.randint(0, 126)]) - random.randint(0, 5)
        wide = random.choice([1, 0.999, 0.75]) * 2.0 ** max(width - self.fixed.fractional, 1)
        bound = random.choice([None, None, 1, 1000.5, wide, wide])
        largest = bound or (limit if dtype.kind == "f" else 2**64)
        if self.tame or random.random() < 0.5:
            largest = min(largest, random.choice([limit, limit, limit**0.5, 1]))
        numbers = [self.number(largest) for _ in range(SIZE)]
        if dtype.kind != "f":
            whole = np.iinfo(dtype)
            numbers = [min(max(int(number), whole.min), whole.max) for number in numbers]
        elif not any(self.encoded(number).magnitude for number in numbers):
            numbers[0] = float(self.unit)  # An input that would be all zeros is refused.
        self.inputs[name] = np.array(numbers, dtype)
        self.bounds.append(bound)
        self.values[name] = self.checked(dtype, [self.encoded(number) for number in numbers], True)

    def encoded(self, number):
        return point(round(Fraction(number) / self.unit) * self.unit)

    def checked(self, dtype, cells, is_tame):
        limits = around_zero(self.limit)
        if dtype.kind != "f":
            limits = limits.clipped(Interval(np.iinfo(dtype).min, np.iinfo(dtype).max))
        return Value(dtype, cells, is_tame and all(cell <= limits for cell in cells))

    def pick(self, values, kinds="fiu"):
        """Mostly a recent variable, so that chains grow long."""
        names = [name for name, x in values.items() if name != "i" and x.dtype.kind in kinds]
        return names and self.random.choice([names[-1], self.random.choice(names)])

    def operand(self, letter, values):
        random = self.random
        if letter in "si" or (letter == "t" and random.random() < 0.7):
            return self.pick(values, "iu" if letter == "i" else "fiu")
        if letter == "c":
            return "i" in values and "i"
        if letter == "p":
            return str(random.choice([0, 1, 7, 31, 63]))
        if letter == "m":
            return random.choice(["0.1", "(-0.19)", "3", "0.75", "np.array([1, -2, 6.3, 1e6])"])
        if letter == "l":
            return str(random.choice([1, 2, 3, 255, 256, 1024]))
        largest = self.limit if self.tame else random.choice([self.limit, 2**62])

        def number():
            if letter in "fd" and random.random() < 0.3:
                return random.choice([1e-9, 1e-30, 1e-300, 2.0**-100, 1 / 3, 0.1, 0.999999])
            return self.number(largest)

        if letter == "b":
            return repr(abs(number()) or 2.0**120)
        if letter == "d":
            return repr(1 / max(abs(number()), 1e-30))
        if random.random() < 0.25:
            return f"np.array({[number() for _ in range(SIZE)]})"
        return f"({int(number()) if random.random() < 0.25 else number()!r})"

    def new_line(self, name, values):
        """Draw a line and put its value among `values`, unless no fitting one turns up."""
        for _ in range(5):
            operation = self.random.choice(self.operations)
            line = Line(name, operation, [self.operand(x, values) for x in operation.operands])
            value = all(line.operands) and self.evaluate(line, values)
            if value and (value.is_tame or not self.tame):
                values[name] = value
                return line
        return None

    def spread(self, line):
        is_whole = line.operation.whole
        return f"np.broadcast_to({line.expression}, {SIZE})" if is_whole else line.expression

    def evaluate(self, line, values):
        stand_ins = {name: np.ones(SIZE, value.dtype) for name, value in values.items()}
        try:
            with np.errstate(all="ignore"):
                dtype = eval(line.expression, {"np": np, "tc": tc}, stand_ins).dtype
        except OverflowError, TypeError:  # NumPy does not take these operands either.
            return None
        operation = line.operation
        operands = [
            values[text] if text in values else self.constant(letter, eval(text))
            for letter, text in zip(operation.operands, line.operands, strict=True)
        ]
        dtype = np.dtype(float) if dtype.kind == "f" else dtype
        unit, columns = self.unit * (dtype.kind == "f"), [x.cells for x in operands]
        if operation.whole:
            cells = operation.enclose(unit, *columns)
        else:
            cells = [operation.enclose(unit, *row) for row in zip(*columns, strict=True)]
        is_tame = all(x.is_tame for x in operands)
        if operation.operands == "sb":
            is_tame &= all(cell.magnitude <= columns[1][0].high for cell in cells)
        return self.checked(dtype, [_coarse(cell) for cell in cells * SIZE][:SIZE], is_tame)

    def constant(self, letter, value):
        numbers = np.broadcast_to(value, SIZE).tolist()
        cells = [self.encoded(x) if letter == "t" else point(x) for x in numbers]
        is_small = all(cell.magnitude <= self.limit for cell in cells)
        return Value(np.dtype(float), cells, is_small or letter in "bdlmp")

    def add_loop(self, name):
        start, count = self.pick(self.values), self.random.choice([1, 2, 3, 7])
        carry = self.values[start]

        def scope(index, carry):
            counter = self.checked(np.dtype(int), [point(index)] * SIZE, True)
            return {**self.values, "i": counter, "w": carry}

        values = scope(0, carry)
        body = [self.new_line(f"w{k}", values) for k in range(self.random.randint(1, 4))]
        body = [line for line in body if line]
        last = ["w", *(x.name for x in body if values[x.name].dtype == carry.dtype)][-1]
        for index in range(count):
            values = scope(index, carry)
            for line in body:
                values[line.name] = self.evaluate(line, values)
            carry = values[last]._replace(is_tame=all(x.is_tame for x in values.values()))
        if carry.is_tame or not self.tame:
            self.values[name] = carry
            self.text += ["def step(i, w):", *(f"    {x.name} = {self.spread(x)}" for x in body)]
            self.text += [f"    return {last}", f"{name} = tc.fori_loop(0, {count}, step, {start})"]


def _coarse(cell):
    cell = cell.clipped(ANYTHING)
    low, high = math.floor(cell.low * GRID), math.ceil(cell.high * GRID)
    return Interval(Fraction(low, GRID), Fraction(high, GRID))
