"""Random linear programs between two parties, against exact arithmetic."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest

import tercet as tc
from cases import with_signature
from support import alice, bob, carol

DTYPES = ["f8", "f8", "f8", "f4", "i8", "i8", "i4", "u1", "u8", "?"]
OWNERS = {"x": alice, "w": bob, "m": tc.mirrored(alice, bob, carol)}  # Names with p are public.
LENGTHS = [1, 1, 2, 2, 3, 3, 4, 6] * 4 + [0]


class Program:
    """Each value is kept exactly, and as the sum of the magnitudes of its terms."""

    def __init__(self, seed):
        self.random, self.generator = random.Random(seed), np.random.default_rng(seed)
        self.dtypes = DTYPES[4:] if seed % 4 == 0 else DTYPES
        self.arrays, self.exact, self.sizes, self.lines = {}, {}, {}, []
        self.add("tc.share({})", self.operand("xxxw", self.shape()))
        for _ in range(self.random.randint(1, 7)):
            name = self.random.choice([self.last] * 3 + [name for name, _ in self.lines])
            step = self.random.choice([self.moved, self.combined, self.combined])
            step(name, self.exact[name].shape)

    @property
    def last(self):
        return self.lines[-1][0]

    def shape(self, rank=None):
        rank = self.random.randint(0, 3) if rank is None else rank
        return tuple(self.random.choices(LENGTHS, k=rank))

    def operand(self, kinds, shape, is_divisor=False):
        name = f"{self.random.choice(kinds)}{len(self.arrays)}"
        dtype = np.dtype(self.random.choice(self.dtypes[: -1 if is_divisor else None]))
        values = self.generator.uniform(1, 9, shape)
        if dtype.kind in "fi":
            values = values * self.generator.choice([-1, 1], shape)
        if dtype.kind == "f":
            values = values * self.random.choice([1, 1, 1e-4, 1e5])
        self.arrays[name] = array = np.array(values > 4 if dtype.kind == "b" else values, dtype)
        grid = 2**1074 if name[0] == "p" else 2**30
        exact = [Fraction(round(Fraction(x) * grid), grid) for x in array.ravel().tolist()]
        self.exact[name] = np.array(exact, object).reshape(shape)
        self.sizes[name] = np.array(abs(self.exact[name]), object)
        return name

    def add(self, template, *names):
        text, name = template.format(*names), f"v{len(self.lines)}"
        for values, line in (self.exact, text), (self.sizes, text.replace("- ", "+ ")):
            values[name] = np.array(eval(line, {"np": np, "tc": tc}, values), object)
        self.lines.append((name, text))

    def moved(self, name, shape):
        pick, rank, size = self.random.choice, len(shape), math.prod(shape)
        first = pick([n for n in range(1, size + 1) if size % n == 0] or [3])
        axes = tuple(self.random.sample(range(rank), self.random.randint(0, rank)))
        parts = [":", ":", "::-1", "1:", "::2", "None, :"]
        key = "".join(pick(parts + ["-1"] * (n > 0)) + ", " for n in shape)
        wider = (2, *(3 if n == 1 else n for n in shape))
        choices = [
            f".reshape({first}, {size // first})",
            ".ravel()",
            f".transpose({self.random.sample(range(rank), rank)})",
            f"[{key}...]",
            f".sum({axes}, keepdims={pick([True, False])})",
        ]
        if size and rank:
            picks = [str(self.generator.integers(-n, n, 5).tolist()) for n in shape]
            choices += [f"[{', '.join(picks[: pick([1, rank])])}]", f"[..., {picks[-1]}]"]
            choices += [f".mean({pick(range(rank))})"]
        if size < 100:
            choices += ["np.broadcast_to({}, " + f"{wider})"]
        template = pick(choices)
        self.add(template if "{}" in template else "{}" + template, name)

    def combined(self, name, shape):
        pick, rank = self.random.choice, len(shape)
        near = tuple(pick([n, n, 1] if n != 1 else [1, 3]) for n in shape)[pick([0, 0, 1]) :]
        kind = pick(["+", "-", "*", "*", "/", "@", "@", "join", "again"])
        if kind in "+-":
            summand = self.operand("xxwwmp", near)
            self.add(f"{{}} {kind} {{}}", *self.random.sample([name, summand], 2))
        elif kind == "/":
            self.add("{} / {}", name, self.operand("wwmp", near, is_divisor=True))
        elif kind == "@" and rank:
            extra = self.shape(pick([0, 1]))
            if pick([True, False]):
                self.add("{} @ {}", name, self.operand("wwwmp", (shape[-1], *extra)))
            else:
                self.add("{} @ {}", self.operand("wwwmp", (*extra, shape[-min(rank, 2)])), name)
        elif kind == "join" and rank:
            axis = pick(range(rank))
            other = self.operand("xwmp", (*shape[:axis], pick(LENGTHS), *shape[axis + 1 :]))
            pieces = self.random.sample([name, pick([other, self.like(shape)])], 2)
            self.add(f"np.concatenate([{{}}, {{}}], {axis})", *pieces)
        elif kind == "again":
            self.add(pick(["{} - {}", "- {} + {}"]), name, self.like(shape))
        else:
            self.add("{} * {}", *self.random.sample([name, self.operand("wwwmp", near)], 2))

    def like(self, shape):
        return self.random.choice([x for x, _ in self.lines if self.exact[x].shape == shape])

    def run(self):
        names = [name for name in self.arrays if name[0] != "p"]

        def function(*args):
            values = self.arrays | dict(zip(names, args, strict=True))
            for name, text in self.lines:
                values[name] = eval(text, {"np": np, "tc": tc}, values)
                if values[name].dtype == bool:  # Sums of booleans are not linear.
                    values[name] = values[name].astype(int)
            self.dtype = values[self.last].dtype
            return tc.reveal(values[self.last], to=alice)

        inputs = {name: tc.Input(OWNERS[name[0]], self.bound(name)) for name in names}
        job = tc.computation(on=tc.encrypted(alice, bob), inputs=inputs)
        return job(with_signature(function, names))(*(self.arrays[name] for name in names))

    def bound(self, name):
        """As tight as can be, since an overflow would show there first."""
        return abs(self.arrays[name]).max(initial=0).item() + 0 or 1


def check(seed):
    program = Program(seed)
    exact, sizes = program.exact[program.last], program.sizes[program.last]
    try:
        result = np.asarray(program.run())
    except tc.RangeError as error:
        assert "must fit" in str(error), program.lines
        limits = np.iinfo(program.dtype)
        assert exact.min() < limits.min or exact.max() > limits.max, program.lines
        return
    assert result.shape == exact.shape, program.lines
    for found, wanted, size in zip(result.ravel().tolist(), exact.flat, sizes.flat, strict=True):
        tolerance = 2**-28 + 2**-49 * size if result.dtype.kind == "f" else 0
        assert abs(Fraction(found) - Fraction(wanted)) <= tolerance, program.lines


@pytest.mark.parametrize("first", range(0, 300, 100))
def test_random_linear_programs(first):
    for seed in range(first, first + 100):
        check(seed)
