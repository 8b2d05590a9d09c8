"""Apply a fixed-point multiplier to 32-bit sums, round once, and saturate."""

from collections.abc import Callable

from tercet.native.routine import Routine, Word


def scaler(
    code: Routine, mantissa: str, exponent: str, lanes: int, bits: int
) -> Callable[[str], str]:
    """For a vector x: (x * mantissa + 2^(shift - 1)) >> shift, where shift = 31 - exponent.

    AVX2 can neither bound nor shift signed 64-bit lanes. So x is first held to a limit at which
    the result has saturated but still fits 32 bits, and the product is lifted by 2^63.
    """
    narrow, wide = f"<{lanes} x i32>", f"<{lanes // 2} x i64>"
    shift = code.scalar(f"sext i32 {exponent} to i64") * -1 + 31
    size = code.do(f"call i32 @llvm.abs.i32(i32 {mantissa}, i1 0)")
    zeros = code.do(f"call i32 @llvm.ctlz.i32(i32 {size}, i1 0)")
    # A mantissa is at least 2^(31 - zeros), so it scales 2^places to at least 2^16.
    places = code.scalar(f"zext i32 {zeros} to i64") + shift - 15
    places = code.scalar(f"call i64 @llvm.smax.i64(i64 {places}, i64 0)").at_most(31)
    limit, half = (code.scalar(f"shl i64 1, {x}") for x in (places, shift - 1))

    def narrowed(word: Word) -> str:
        return code.splat(code.do(f"trunc i64 {word} to i32"), "i32", lanes)

    def held(x: str, low: str, high: str) -> str:
        for bound, other in ("smax", low), ("smin", high):
            x = code.do(f"call {narrow} @llvm.{bound}.v{lanes}i32({narrow} {x}, {narrow} {other})")
        return x

    low, high = narrowed(limit * -1), narrowed(limit.at_most(2**31 - 1))
    lift = narrowed(code.scalar(f"lshr i64 {-(2**63)}, {shift}"))
    addends, shifts = (code.splat(x, "i64", lanes // 2) for x in (half + -(2**63), shift))
    mantissas, top = code.splat(mantissa, "i32", lanes), 2 ** (bits - 1)

    def even_lanes(x: str) -> str:
        """Widened where they lie, since moves between a register's halves are slow."""
        raised = code.do(f"shl {wide} {code.do(f'bitcast {narrow} {x} to {wide}')}, splat (i64 32)")
        return code.do(f"ashr {wide} {raised}, splat (i64 32)")

    def scale_even_lanes(x: str) -> str:
        x = even_lanes(x)
        for op, other in ("mul", even_lanes(mantissas)), ("add", addends), ("lshr", shifts):
            x = code.do(f"{op} {wide} {x}, {other}")
        return code.do(f"bitcast {wide} {x} to {narrow}")

    def scale(x: str) -> str:
        x = held(x, low, high)
        odd = code.shuffle(narrow, x, "poison", [k | 1 for k in range(lanes)])
        picks = [k + k % 2 * (lanes - 1) for k in range(lanes)]
        x = code.shuffle(narrow, scale_even_lanes(x), scale_even_lanes(odd), picks)
        x = code.do(f"sub {narrow} {x}, {lift}")
        x = held(x, f"splat (i32 {-top})", f"splat (i32 {top - 1})")
        return code.do(f"trunc {narrow} {x} to <{lanes} x i{bits}>")

    return scale
