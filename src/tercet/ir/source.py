"""Where in the user's program a value was made."""

import linecache
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import NamedTuple

_LIBRARIES = ("tercet.", "numpy.", "contextlib.")
_LONGEST_TEXT = 200  # A generated line may hold a whole model.


class Source(NamedTuple):
    file: str
    line: int

    @property
    def text(self) -> str:
        text = linecache.getline(self.file, self.line).strip()
        return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"


NOWHERE = Source("", 0)
_interpreted: ContextVar[Source] = ContextVar("interpreted", default=NOWHERE)


@contextmanager
def attributed_to(source: Source) -> Iterator[None]:
    """For an interpreter, whose user's line is not on the stack."""
    token = _interpreted.set(source)
    try:
        yield
    finally:
        _interpreted.reset(token)


def user_line() -> Source:
    """The innermost line on the stack that is neither Tercet's nor NumPy's."""
    if (source := _interpreted.get()) is not NOWHERE:
        return source
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if not f"{frame.f_globals.get('__name__')}.".startswith(_LIBRARIES):
            return Source(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return NOWHERE
