"""The manual's code runs, and its links lead somewhere.

A page's Python blocks run in order, in one namespace, in an empty folder. A block right below a
comment such as `<!-- not run: needs three machines -->` is only compiled.
"""

import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import pytest

ROOT = Path(__file__).resolve().parents[1]
README = ROOT / "README.md"
MANUAL = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")])

FENCE = re.compile(
    r"(?P<exempt><!-- not run: .*? -->\s*)?^ *```(?P<language>\w*)\n(?P<code>(?s:.*?))^ *```$",
    re.MULTILINE,
)


class Block(NamedTuple):
    code: str  # Padded, so that an error shows the page's own line.
    runs: bool


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return [
        Block(
            "\n" * text.count("\n", 0, match.start("code")) + textwrap.dedent(match["code"]),
            not match["exempt"],
        )
        for match in FENCE.finditer(text)
        if match["language"] == language
    ]


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [x for x in MANUAL if blocks(x, "python")], ids=name_of)
def test_python_blocks_run(page, tmp_path, monkeypatch):
    module = ModuleType("__page__")
    monkeypatch.setitem(sys.modules, module.__name__, module)  # Dataclasses look their module up.
    monkeypatch.chdir(tmp_path)
    for block in blocks(page, "python"):
        code = compile(block.code, page, "exec")
        if block.runs:
            exec(code, vars(module))


def test_the_commands_of_the_readme_run(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    script = "".join(block.code for block in blocks(README, "sh") if block.runs)
    folder = tmp_path
    for line in script.replace("\\\n", "").splitlines():
        match shlex.split(line, comments=True):
            case ["cd", target]:
                folder /= target
            case ["tercet", *words]:
                subprocess.run([sys.executable, "-m", "tercet", *words], cwd=folder, check=True)
    assert list(tmp_path.rglob("build/*/*.csv"))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_relative_links_lead_somewhere(page):
    text = re.sub(r"`[^`]*`", "", prose(page))
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", text):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken
