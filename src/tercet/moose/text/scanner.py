"""A place in a text, and errors that name its line and column."""

import re
from collections.abc import Callable

from tercet.ir.errors import InputError

NESTING_LIMIT = 32
NAME = re.compile(r"[^\W\d]\w*")
_SPACE = re.compile(r"(?:\s++|//[^\n]*+)*+")
_AHEAD = re.compile(r"\w{1,40}|.")


class Scanner:
    """It always stands at a token, or at the end."""

    def __init__(self, text: str, file: str) -> None:
        self.text, self.file = text, file
        self._depth, self._counted, self._line = 0, 0, 1
        self._move(0)

    @property
    def is_done(self) -> bool:
        return self.position == len(self.text)

    def line(self) -> int:
        self._line += self.text.count("\n", self._counted, self.position)
        self._counted = self.position
        return self._line

    def sees(self, symbol: str) -> bool:
        return self.text.startswith(symbol, self.position)

    def skips(self, symbol: str) -> bool:
        if is_there := self.sees(symbol):
            self._move(self.position + len(symbol))
        return is_there

    def expect(self, symbol: str) -> None:
        if not self.skips(symbol):
            raise self.unexpected(repr(symbol))

    def tries(self, pattern: re.Pattern[str]) -> str | None:
        if match := pattern.match(self.text, self.position):
            self._move(match.end())
        return match[0] if match else None

    def token(self, pattern: re.Pattern[str], what: str) -> str:
        if (found := self.tries(pattern)) is None:
            raise self.unexpected(what)
        return found

    def listed[Item](
        self, brackets: str, item: Callable[[], Item], *, commas: bool = True
    ) -> list[Item]:
        """All nesting passes through here, and so is limited here."""
        if self._depth == NESTING_LIMIT:
            raise self.error(f"brackets are nested over {NESTING_LIMIT} deep")
        self.expect(brackets[0])
        self._depth += 1
        items = []
        while not self.skips(brackets[1]):
            items.append(item())
            if not self.skips(",") and commas and not self.sees(brackets[1]):
                raise self.unexpected(f"',' or {brackets[1]!r}")
        self._depth -= 1
        return items

    def unexpected(self, what: str) -> InputError:
        ahead = _AHEAD.match(self.text, self.position)
        return self.error(f"expected {what}, not {repr(ahead[0]) if ahead else 'the end'}")

    def error(self, reason: str, position: int | None = None) -> InputError:
        position = self.position if position is None else position
        line = self.text.count("\n", 0, position) + 1
        column = position - self.text.rfind("\n", 0, position)
        return InputError(f"{self.file}, line {line}, column {column}: {reason}".removeprefix(", "))

    def _move(self, position: int) -> None:
        space = _SPACE.match(self.text, position)
        self.position: int = space.end() if space else position
