"""The argument that names a computation."""

from typing import Annotated

import typer

from tercet.loading.jobs import load_job, split_reference

__all__ = ["JobReference", "load_job", "split_reference"]

JobReference = Annotated[
    str,
    typer.Argument(
        metavar="FILE.py:FUNCTION", help="The computation, as in job.py:train, or a .moose file."
    ),
]
