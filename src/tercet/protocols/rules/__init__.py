"""What each primitive of the logical graph does to secrets. One family of ops a file."""

from tercet.protocols.rules import arithmetic, elementary, layout, logic, order, smooth, whole
from tercet.protocols.rules.registry import RULES, Op, Rule

__all__ = [
    "RULES",
    "Op",
    "Rule",
    "arithmetic",
    "elementary",
    "layout",
    "logic",
    "order",
    "smooth",
    "whole",
]
