"""Inputs from files, and results to files."""

from tercet.runtime.files.inputs import read_array, read_input
from tercet.runtime.files.results import as_frame, check_folder, write_results
from tercet.runtime.files.selection import FORMATS, Selection

__all__ = [
    "FORMATS",
    "Selection",
    "as_frame",
    "check_folder",
    "read_array",
    "read_input",
    "write_results",
]
