"""Reads the manual's Markdown, for the tests that keep it true."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


class Block(NamedTuple):
    language: str
    text: str


@cache
def tokens_of(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def blocks_of(page):
    return [Block(token.info, token.content) for token in tokens_of(page) if token.type == "fence"]


def transcript(text):
    """Each command of a `console` block, and the output that is shown below it."""
    entries = re.split(r"(?m)^\$ ", text.replace("\\\n", ""))[1:]
    return [tuple(entry.split("\n", 1)) for entry in entries]
