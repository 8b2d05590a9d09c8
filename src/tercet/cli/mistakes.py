"""Show a user's mistake as a message. Only a fault in Tercet gets a traceback."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import typer

from tercet.cli.job import split_reference
from tercet.ir.errors import TercetError
from tercet.ir.source import Source


@contextmanager
def reported(job: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        mistake = error if isinstance(error, TercetError) else _in_job(error, job)
        if mistake is None:
            raise
        typer.echo(f"Error: {mistake}", err=True)
        raise typer.Exit(1) from None


def _in_job(error: Exception, job: str) -> TercetError | None:
    """The error at its innermost line in the job file or a module beside it, if it has one."""
    folder = split_reference(job)[0].resolve().parent
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    detail = str(error)
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno))
        detail = error.msg
    for file, line in reversed(places):
        if Path(file).parent == folder:
            reason = f"{type(error).__name__}: {detail}".removesuffix(": ")
            return TercetError(reason, Source(file, line or 1))
    return None
