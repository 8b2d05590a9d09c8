"""Keep only the bits that the program needs, and the nodes that make them.

The low bits of a sum or product depend on no higher bits. So one backward sweep finds how wide
each value, and with it each mask and message, has to be. Above its width a value holds rubbish,
but for the ops that are known to be narrow: those hold zeros there.
"""

from collections.abc import Iterable

from tercet.ir.graph import Graph, Node
from tercet.ir.types import WIDEST

EFFECTS = frozenset({"check", "digest", "verdict", "probe", "loop", "call"})
_NARROW = {"unpack": 1, "planes": 64, "subset_sums": 64, "permutation": 32}
_SMALL = 2048  # Elements, below which fewer kinds of kernel are worth more than less memory.


def simplify(program: Graph) -> None:
    """Afterwards a node that is no longer in its graph has width 0."""
    graphs = program.graphs()
    nodes = sorted((node for graph in graphs for node in graph.nodes), key=lambda x: -x.number)
    for node in nodes:
        node.width = WIDEST if node.op in EFFECTS else 0
    for node in program.results:
        node.width = WIDEST
    while _sweep(nodes):
        pass
    same: dict[Node, Node] = {}
    for node in reversed(nodes):
        if node.width:
            _fold(node, same)
    for graph in graphs:
        graph.nodes = [node for node in graph.nodes if node.width and node not in same]
        graph.results = [same.get(node, node) for node in graph.results]


def itemsize(node: Node) -> int:
    """In memory, and for a message on the wire."""
    if not node.is_ring:
        return node.dtype.itemsize
    size = -(-node.width // 8)
    if node.op == "input":  # A part of a kept secret.
        return WIDEST // 8
    if node.op == "send":
        return size
    if node.op in ("permutation", "planes", "subset_sums"):  # Their kernels have one output type.
        return _NARROW[node.op] // 8
    return max(1 << (size - 1).bit_length(), 8 if node.size < _SMALL or node.op == "draw" else 1)


def _sweep(nodes: list[Node]) -> bool:
    """Whether a loop or call has widened a node that this sweep had passed."""
    again = False
    for node in nodes:
        if node.width:
            for arg, width in _needs(node):
                natural = arg.params[1] if arg.op == "bits" else _NARROW.get(arg.op, WIDEST)
                width = min(width, natural) if arg.is_ring or width <= 0 else WIDEST
                if width > arg.width:
                    arg.width = width
                    again |= arg.number > node.number
                    again |= arg.op == "parameter"
    return again


def _needs(node: Node) -> Iterable[tuple[Node, int]]:
    args, width = node.args, node.width
    match node.op:
        case "bits":
            return [(args[0], node.params[0] + width)]
        case "shift_left":
            return [(args[0], width - node.params[0])]
        case "shift_left_by" | "index":
            return [(args[0], width), (args[1], 64)]
        case "shift_right_by":
            return [(args[0], WIDEST), (args[1], 64)]
        case "planes":
            return [(args[0], max(node.params[0]) + 1)]
        case "unpack" | "digest" | "permutation":
            return [(args[0], 64)]
        case "subset_sums":
            return [(args[0], 4 * args[1].shape[0]), (args[1], WIDEST)]
        case "decode":
            return [(args[0], node.params[1])]
        case "result":
            body, (position,) = args[0].body, node.params
            is_carry = args[0].op == "loop" and position + 1 < len(body.parameters)
            return [(body.parameters[position + 1] if is_carry else body.results[position], width)]
        case "loop":
            carries = zip(node.body.parameters[1:], args, node.body.results, strict=False)
            needs = [(x, carry.width) for carry, *ends in carries for x in ends]
            return [*needs, (flag, WIDEST)] if (flag := node.body.condition) else needs
        case "call":
            return [
                (x, formal.width) for formal, x in zip(node.body.parameters, args, strict=False)
            ]
    return [(arg, width) for arg in args]


def _fold(node: Node, same: dict[Node, Node]) -> None:
    """A shift can leave nothing of a value in the bits that are needed."""
    if same:
        node.args = tuple(same.get(arg, arg) for arg in node.args)
    if node.op == "shift_left" and node.params[0] >= node.width:
        node.op, node.args, node.params = "constant", (), (0,)
    elif node.op in ("add", "subtract", "xor"):
        first, second = (
            arg.op == "constant" and arg.params[0] % 2**node.width == 0 for arg in node.args
        )
        if second or (first and node.op != "subtract"):
            same[node] = node.args[0 if second else 1]
