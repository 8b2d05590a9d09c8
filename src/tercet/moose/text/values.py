"""Read the values of attributes."""

import re
from typing import Any

import numpy as np

from tercet.ir.types import Array
from tercet.moose.text.scanner import NAME, Scanner
from tercet.moose.text.spelling import ESCAPES, LOWERED_TYPES, TENSORS

LOWERED = (
    "belongs to a lowered program, and Tercet does its own lowering; give the logical one, from "
    "pm.trace_and_compile(computation, compiler_passes=[]).to_textual()"
)
_WHOLE = re.compile(r"[+-]?[0-9]{1,20}(?![\w.])")
_NUMBER = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+(?:[eE][+-]?[0-9]++)?|inf|NaN|nan)(?![\w.])")
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"', re.DOTALL)
_ESCAPE = re.compile(r"\\(?:u\{([0-9a-fA-F]{1,6})\}|\s+|(.))", re.DOTALL)
_SCALARS = {"Float32": np.float32, "Float64": np.float64}


def attributes(scanner: Scanner) -> dict[str, Any]:
    found: dict[str, Any] = {}

    def entry() -> None:
        start, key = scanner.position, scanner.token(NAME, "the name of an attribute")
        if key in found:
            raise scanner.error(f"{key} is given twice", start)
        scanner.expect("=")
        found[key] = _value(scanner)

    scanner.listed("{}", entry, commas=False)
    return found


def whole(scanner: Scanner) -> int:
    return int(scanner.token(_WHOLE, "a whole number"))


def string(scanner: Scanner) -> str:
    start = scanner.position

    def unescaped(match: re.Match[str]) -> str:
        if match[1] and (code := int(match[1], 16)) < 0x110000 and not 0xD800 <= code < 0xE000:
            return chr(code)
        if not (match[1] or match[2]):
            return ""
        if match[2] in (*ESCAPES, "/"):
            return ESCAPES.get(match[2], "/")
        raise scanner.error(f"{match[0]!r} is no escape", start + 1 + match.start())

    return _ESCAPE.sub(unescaped, scanner.token(_STRING, "a string in double quotes")[1:-1])


def _value(scanner: Scanner) -> Any:
    start = scanner.position
    if scanner.sees('"'):
        return string(scanner)
    if scanner.sees("["):
        return scanner.listed("[]", lambda: _value(scanner))
    if scanner.sees("{"):
        bounds = attributes(scanner)
        if "start" not in bounds or bounds.keys() - {"start", "end", "step"}:
            raise scanner.error("a slice has a start, and may have an end and a step", start)
        return slice(bounds["start"], bounds.get("end"), bounds.get("step"))
    if (number := scanner.tries(_WHOLE)) is not None:
        return int(number)
    word = scanner.token(NAME, "a value")
    if word in ("true", "false"):
        return word == "true"
    if word not in (*TENSORS, *_SCALARS, "HostString", "HostShape", "Shape"):
        reason = LOWERED if word.startswith(LOWERED_TYPES) else "is no kind of constant"
        raise scanner.error(f"{word[:40]} {reason}", start)
    scanner.expect("(")
    value: Any
    if word == "HostString":
        value = string(scanner)
    elif word.endswith("Shape"):
        value = _shape(scanner)
    else:
        value = _tensor(scanner, np.dtype(TENSORS.get(word, _SCALARS.get(word))))
    scanner.expect(")")
    return value


def _shape(scanner: Scanner) -> tuple[int, ...]:
    return tuple(scanner.listed("[]", lambda: whole(scanner)))


def _tensor(scanner: Scanner, dtype: np.dtype[Any]) -> Array:
    """Nested rows; or, beyond Moose's ranks, the elements and then the shape."""
    start = scanner.position

    def element() -> Any:
        if scanner.sees("["):
            return scanner.listed("[]", element)
        return float(scanner.token(_NUMBER, "a number")) if dtype.kind == "f" else whole(scanner)

    rows = element()
    shape = _shape(scanner) if scanner.skips(",") else None
    try:
        with np.errstate(over="raise"):
            array = np.array(rows, np.uint8 if dtype.kind == "b" else dtype)
        array = array if shape is None else array.reshape(shape)
    except ArithmeticError:
        raise scanner.error(f"an element does not fit {dtype}", start) from None
    except ValueError:
        raise scanner.error("the rows differ in length, or do not fill the shape", start) from None
    if dtype.kind == "b" and (array > 1).any():
        raise scanner.error("a bit is 0 or 1", start)
    return array.astype(dtype)
