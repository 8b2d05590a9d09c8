"""Trees as text."""

import hashlib

from tercet.expr.tree import Expr, from_pattern, literal_value, rows

_LONGEST = 100_000  # Characters. Shared subtrees are written out, which can take exponential room.


def _head(node: Expr) -> str:
    """All of a node but its operands."""
    match node.op:
        case "placeholder":
            return f"_{node.value}"
        case "literal":
            value = literal_value(node)
            is_plain = node.value[0] in ("bool", "int64", "float64", "object")
            return repr(value) if is_plain else f"{node.value[0]}({value!r})"
        case "constant" | "argument":
            return repr(from_pattern(node.value, node.dtype))
        case "load":
            return f"operand{node.value[0]}"
    return node.op


def text(tree: Expr, indent: str = "") -> str:
    """With an indent, each operand starts a line of its own."""
    pieces: list[str] = []
    pending: list[tuple[Expr | str, int]] = [(tree, 0)]
    length = 0
    while pending and length < _LONGEST:
        node, depth = pending.pop()
        if isinstance(node, str):
            pieces.append(node)
        else:
            pieces.append(_head(node) + "(" * bool(node.args))
            operands = [*node.args, *([node.value] if node.op == "cast" else [])]
            line = "\n" + indent * (depth + 1)
            pending.append((")" * bool(operands), 0))
            for k in reversed(range(len(operands))):
                separator = "," * bool(k) + (line if indent else " " * bool(k))
                pending += [(operands[k], depth + 1), (separator, 0)]
        length += len(pieces[-1])
    return "".join(pieces) + "..." * bool(pending)


def name(tree: Expr) -> str:
    listed = [(op, args, str(dtype), value) for op, args, dtype, value in rows(tree)]
    return f"{tree.op}_{hashlib.sha256(repr(listed).encode()).hexdigest()[:24]}"
