"""Draw an explanation: a lane for each party, from what it puts in to what it learns."""

from __future__ import annotations

import functools
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.textpath import text_to_path

from tercet.ir.disclosures import Disclosure
from tercet.ir.placements import Encrypted, Replicated
from tercet.ir.source import NOWHERE
from tercet.runtime.private_files import write_private

if TYPE_CHECKING:
    from tercet.api.explanation import Explanation

# In points, from the top left corner.
_MARGIN, _PADDING, _GAP, _ARROW, _MIDDLE, _SIDE = 24, 10, 12, 34, 150, 290
_LEFT, _CENTRE = _MARGIN, _MARGIN + _SIDE + _ARROW
_RIGHT, _WIDTH = _CENTRE + _MIDDLE + _ARROW, 2 * (_SIDE + _ARROW) + _MIDDLE
_INK, _MUTED = "#1c2530", "#55606c"
_BLUE, _ORANGE = ("#e9f1fb", "#3a6ea8"), ("#fdf0df", "#b86408")  # Fill and edge.
_GREY, _WHITE = ("#f3f4f6", "#9aa3ad"), ("#ffffff", "#c3c9d0")
_MOST_PIXELS = 20_000
_SETTINGS = {"svg.fonttype": "none", "pdf.fonttype": 42}


class _Style(NamedTuple):
    size: float
    above: float  # The space before a paragraph.
    colour: str = _INK
    is_bold: bool = False
    family: str = "DejaVu Sans"

    @property
    def font(self) -> FontProperties:
        weight = "bold" if self.is_bold else "normal"
        return FontProperties(family=[self.family, "sans-serif"], weight=weight, size=self.size)


_TITLE, _HEADING = _Style(17, 0, is_bold=True), _Style(11.5, 0, is_bold=True)
_BODY, _NOTE = _Style(10, 5), _Style(10, 5, _MUTED)
_CODE = _Style(8, 1, _MUTED, family="DejaVu Sans Mono")
Paragraph = tuple[str, _Style]


def save(explanation: Explanation, path: Path, kind: str) -> None:
    # The default style, as a user's own might send the text through LaTeX.
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # An SVG's viewer has other fonts.
        figure = draw(explanation, any_glyph=kind == "svg")
        dpi = min(150, _MOST_PIXELS / figure.get_figheight())
        write_private(path, functools.partial(figure.savefig, format=kind, dpi=dpi))


def draw(job: Explanation, any_glyph: bool = False) -> Figure:
    """Nothing is left out or cut short: the page grows instead."""
    page = _Page(any_glyph)
    cost = f"{len(job.parties)} parties, {job.rounds:,} rounds, {job.bytes:,} bytes sent"
    top = page.write(_LEFT, _MARGIN, _WIDTH, [(job.name, _TITLE), (cost, _NOTE)]) + 2 * _GAP
    page.write(_LEFT, top, _SIDE, [("What each puts in", _HEADING._replace(colour=_BLUE[1]))])
    learning = "What each learns", _HEADING._replace(colour=_ORANGE[1])
    top = start = page.write(_RIGHT, top, _SIDE, [learning]) + _GAP / 2
    for party in job.parties:
        gives = list(_inputs(job, party))
        learns = list(
            _told(x for x in job.disclosures if party in x.receivers and not _is_for_all(job, x))
        )
        nothing = "Nothing beyond what everyone learns"
        cards = [
            (_LEFT, gives or [("No data", _NOTE)], _BLUE if gives else _WHITE),
            (_RIGHT, learns or [(nothing, _NOTE)], _ORANGE if learns else _WHITE),
        ]
        cards[0][1].append((_role(job, party), _NOTE))
        ends = [page.inside(x, top, _SIDE, [(party, _HEADING), *text]) for x, text, _ in cards]
        for x, _, colours in cards:
            page.box(x, top, _SIDE, max(ends), colours)
        if gives:
            page.arrow(_LEFT + _SIDE, (top + max(ends)) / 2, _BLUE[1])
        if learns:
            page.arrow(_CENTRE + _MIDDLE, (top + max(ends)) / 2, _ORANGE[1])
        top = max(ends) + _GAP
    end = max(page.inside(_CENTRE, start, _MIDDLE, _method(job)), top - _GAP)
    page.box(_CENTRE, start, _MIDDLE, end, _GREY)
    top = end + _GAP
    end = page.inside(_LEFT, top, _WIDTH, [("Everyone learns", _HEADING), *_everyone(job)])
    page.box(_LEFT, top, _WIDTH, end, _ORANGE)
    return page.finished(page.write(_LEFT, end + _GAP, _WIDTH, [(f"Program {job.digest}", _CODE)]))


def _inputs(job: Explanation, party: str) -> Iterator[Paragraph]:
    for name, owner, what in job.inputs:
        if party in owner.names:
            part = "its part of a kept secret, " if isinstance(owner, Replicated) else ""
            yield f"• {name}: {part}{what}", _BODY


def _told(disclosures: Iterable[Disclosure]) -> Iterator[Paragraph]:
    for (_, what, source), times in Counter(disclosures).items():
        yield f"• {what}{f' ({times} times)' * (times > 1)}", _BODY
        if source != NOWHERE:
            yield f"  {source}  {source.text}", _CODE


def _is_for_all(job: Explanation, disclosure: Disclosure) -> bool:
    return set(disclosure.receivers) == set(job.parties)


def _everyone(job: Explanation) -> Iterator[Paragraph]:
    described = set(map(str, job.inputs))
    yield from _told(x for x in job.disclosures if _is_for_all(job, x) and x.what not in described)
    if job.inputs:
        yield "• how each input is described above", _BODY
    if job.has_open_sizes:
        yield "Sizes that depend on the data are shown, and costed, at their largest.", _NOTE


def _role(job: Explanation, party: str) -> str:
    if job.placement is None:
        return "Computes in the clear"
    if party not in job.placement.names:
        return "Takes no part in computing on secrets"
    if isinstance(job.placement, Encrypted):
        return "Holds the key" if party == job.placement.owner.name else "Computes on ciphertexts"
    return "Computes on shares"


def _method(job: Explanation) -> list[Paragraph]:
    if job.placement is None:
        return [("No secrets", _HEADING), ("Each value stays with those who know it.", _BODY)]
    if isinstance(job.placement, Encrypted):
        title, how = "Encryption", "One party computes on the other's encrypted data."
        trust = "Private if both follow the protocol."
    else:
        title, how = "Secret sharing", "Three parties compute on random shares of the data."
        trust = "Private if all follow the protocol, and no two of them pool what they see."
    return [(title, _HEADING), (how, _BODY), (trust, _NOTE)]


class _Page:
    """Each method that writes returns the height that it reached."""

    def __init__(self, any_glyph: bool) -> None:
        self._any_glyph, self._figure = any_glyph, Figure()
        self._axes = self._figure.add_axes((0, 0, 1, 1))
        self._axes.set_axis_off()

    def write(self, x: float, y: float, width: float, paragraphs: list[Paragraph]) -> float:
        for text, style in paragraphs:
            y += style.above
            text = "".join(self._legible(sign, style) for sign in text)
            lead = text[:2] if text.startswith(("• ", "  ")) else ""
            indent = _PADDING if lead else 0
            if lead.strip():
                self._line(x, y, lead.strip(), style)
            for line in _wrapped(text.removeprefix(lead), style, width - indent):
                y = self._line(x + indent, y, line, style)
        return y

    def inside(self, x: float, y: float, width: float, paragraphs: list[Paragraph]) -> float:
        return self.write(x + _PADDING, y + _PADDING, width - 2 * _PADDING, paragraphs) + _PADDING

    def box(self, x: float, y: float, width: float, end: float, colours: tuple[str, str]) -> None:
        shape = "round,pad=0,rounding_size=5"
        self._axes.add_patch(
            FancyBboxPatch((x, y), width, end - y, shape, fc=colours[0], ec=colours[1])
        )

    def arrow(self, x: float, y: float, colour: str) -> None:
        ends = (x, y), (x + _ARROW, y)
        self._axes.add_patch(
            FancyArrowPatch(*ends, arrowstyle="-|>", mutation_scale=16, color=colour, lw=2)
        )

    def finished(self, end: float) -> Figure:
        width, height = _WIDTH + 2 * _MARGIN, end + _MARGIN
        self._axes.set(xlim=(0, width), ylim=(height, 0))
        self._figure.set_size_inches(width / 72, height / 72)
        return self._figure

    def _line(self, x: float, y: float, text: str, style: _Style) -> float:
        self._axes.text(
            x, y + style.size, text, color=style.colour, fontproperties=style.font, parse_math=False
        )
        return y + 1.3 * style.size

    def _legible(self, sign: str, style: _Style) -> str:
        """A code in place of a blank box, so that two names never look alike."""
        is_shown = sign.isprintable() and (self._any_glyph or _has_glyph(sign, style))
        return sign if is_shown else sign.encode("unicode_escape").decode()


def _wrapped(text: str, style: _Style, width: float) -> Iterator[str]:
    """At spaces where it can be, and else anywhere."""
    line, used = "", 0.0
    for sign in text:
        while used + _advance(sign, style) > width:
            head, space, tail = line.rpartition(" ")
            head, line = (head, tail) if space and sign != " " else (line, "")
            yield head
            used = sum(_advance(x, style) for x in line)
        if line or sign != " ":
            line, used = line + sign, used + _advance(sign, style)
    yield line


@functools.cache
def _has_glyph(sign: str, style: _Style) -> bool:
    return bool(get_font(findfont(style.font)).get_char_index(ord(sign)))


@functools.cache
def _advance(sign: str, style: _Style) -> float:
    if not _has_glyph(sign, style):
        return 1.2 * style.size
    framed, frame = (
        text_to_path.get_text_width_height_descent(text, style.font, ismath=False)[0]
        for text in (f"|{sign}|", "||")
    )
    return 1.02 * (framed - frame)  # With room for the rounding to pixels.
