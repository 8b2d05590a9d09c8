"""The lattice kernels in OpenCL C. One program serves every size and modulus.

It uses 64-bit integers alone, since a device need not have float64. Each kernel's first arguments
are the number of work items and the constants of the modulus.
"""

import functools
import hashlib
import textwrap

from tercet.expr import opencl
from tercet.expr.tree import Expr
from tercet.lattice.arithmetic import dyadic_product
from tercet.lattice.butterflies import Butterflies
from tercet.lattice.residues import Factor, Lazy, Words, named

SYSTEM = Words()
MOST_STAGES = 2  # In one pass.

_HEAD = "kernel void {name}_VERSION(ulong items, global const ulong *constants, {parameters})"
_PASS = "global ulong *x, global const ulong *table, uint stages, uint height"
_DYADIC = (
    "global const ulong *a, global const ulong *b, global ulong *c, ulong n, ulong part, ulong row"
)


def source() -> str:
    """The text to hand to an offline compiler."""
    return _text().replace("VERSION", version())


@functools.cache
def version() -> str:
    """It ends each kernel's name, so that a binary built from other text is never run."""
    return hashlib.sha256(_text().encode()).hexdigest()[:12]


def pass_name(is_inverse: bool, count: int) -> str:
    return f"{'inverse' if is_inverse else 'forward'}{count}"


@functools.cache
def _text() -> str:
    passes = [_pass(way, count + 1) for way in (False, True) for count in range(MOST_STAGES)]
    return "\n".join([opencl.PRELUDE, *passes, _dyadic()])


def _pass(is_inverse: bool, count: int) -> str:
    """The top `count` stages of each node of 2^height elements, in rows of 2^stages."""
    butterflies = Butterflies(SYSTEM, is_inverse)
    places = [f"x[{k} * gap]" for k in range(2**count)]
    values = [Lazy(named(place), butterflies.resting) for place in places]

    def factor(index: str) -> Factor:
        return Factor(named(f"table[{index}]"), named(f"table[n + {index}]"))

    def block(is_last: bool) -> str:
        one_nth = factor("0") if is_last and is_inverse else None
        results = butterflies.stages(values, lambda d, k: factor(f"{2**d} * node + {k}"), one_nth)
        return opencl.render_block(places, butterflies.stored(results, is_last), _fetch)

    return _kernel(
        pass_name(is_inverse, count),
        _PASS,
        f"const ulong n = 1UL << stages, gap = 1UL << (height - {count});",
        f"const ulong start = (item & -gap) << {count}, node = (n + (start & (n - 1))) >> height;",
        "x += start + (item & (gap - 1));",
        f"if (height == {'stages' if is_inverse else count}) {block(True)} else {block(False)}",
    )


def _dyadic() -> str:
    """For the modulus whose coefficients start at `row`, in parts of `part` words."""
    operands = map(named, ("a[0]", "a[part]", "b[0]", "b[part]"))
    targets = [f"c[{k} * part]" for k in range(3)]
    return _kernel(
        "dyadic",
        _DYADIC,
        "const ulong before = item / n * part, place = row + item % n;",
        "a += 2 * before + place, b += 2 * before + place, c += 3 * before + place;",
        opencl.render_block(targets, dyadic_product(SYSTEM, *operands), _fetch),
    )


def _kernel(name: str, parameters: str, *lines: str) -> str:
    body = "\n".join(["const ulong item = get_global_id(0);", "if (item >= items) return;", *lines])
    return (
        f"{_HEAD.format(name=name, parameters=parameters)} {{\n{textwrap.indent(body, '  ')}\n}}\n"
    )


def _fetch(node: Expr) -> str | None:
    return {"named": node.value, "of_modulus": f"constants[{node.value}]"}.get(node.op)
