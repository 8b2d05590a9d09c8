"""Inputs from files, and results to files."""

from tercet.runtime.files.inputs import read_input
from tercet.runtime.files.results import check_folder, write_results

__all__ = ["check_folder", "read_input", "write_results"]
