"""Tercet runs NumPy programs on data that no single party may see."""

from tercet.api.computation import Computation, computation
from tercet.api.explanation import Explanation
from tercet.api.inputs import Input
from tercet.api.party import Party
from tercet.api.report import Report
from tercet.frontend.branches import cond, while_loop
from tercet.frontend.functions.activations import (
    erf,
    gelu,
    log_sigmoid,
    log_softmax,
    relu,
    rsqrt,
    sigmoid,
    softmax,
)
from tercet.frontend.functions.order import shuffle
from tercet.frontend.loops import fori_loop, scan
from tercet.frontend.privacy import constant, keep, narrow, require, reveal, share
from tercet.ir.errors import InputError, PeerError, RangeError, TercetError, TraceError
from tercet.ir.placements import encrypted, hosts, mirrored, replicated
from tercet.ir.types import Fixed as fixed
from tercet.runtime.kept import Kept
from tercet.tables import Table, concat, join

__all__ = [
    "Computation",
    "Explanation",
    "Input",
    "InputError",
    "Kept",
    "Party",
    "PeerError",
    "RangeError",
    "Report",
    "Table",
    "TercetError",
    "TraceError",
    "computation",
    "concat",
    "cond",
    "constant",
    "encrypted",
    "erf",
    "fixed",
    "fori_loop",
    "gelu",
    "hosts",
    "join",
    "keep",
    "log_sigmoid",
    "log_softmax",
    "mirrored",
    "narrow",
    "relu",
    "replicated",
    "require",
    "reveal",
    "rsqrt",
    "scan",
    "share",
    "shuffle",
    "sigmoid",
    "softmax",
    "while_loop",
]
