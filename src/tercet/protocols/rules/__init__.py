"""What each primitive of the logical graph does to secrets. One family of ops a file."""

from tercet.protocols.rules import (
    arithmetic,
    chains,
    elementary,
    layout,
    logic,
    matrices,
    order,
    smooth,
    statistics,
    whole,
)
from tercet.protocols.rules.registry import RULES, Op, Rule

__all__ = [
    "RULES",
    "Op",
    "Rule",
    "arithmetic",
    "chains",
    "elementary",
    "layout",
    "logic",
    "matrices",
    "order",
    "smooth",
    "statistics",
    "whole",
]
