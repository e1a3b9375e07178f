"""The README and the pages under docs/, parsed."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]


class Block(NamedTuple):
    page: str
    line: int
    language: str
    code: str

    def __str__(self):
        return f"{self.page}:{self.line}"


class Page:
    def __init__(self, path):
        self.path, self.name = path, str(path.relative_to(ROOT))
        self._tokens = MarkdownIt().enable("table").parse(path.read_text())
        self._inline = [child for token in self._tokens for child in token.children or ()]

    def __str__(self):
        return self.name

    @property
    def blocks(self):
        fences = (token for token in self._tokens if token.type in ("fence", "code_block"))
        return [Block(self.name, token.map[0] + 1, token.info.strip(), token.content) for token in fences]

    @property
    def links(self):
        return [token.attrs[key] for token in self._inline for key in ("href", "src") if key in token.attrs]

    @property
    def anchors(self):
        """As GitHub makes them from the headings."""
        headings = (self._tokens[i + 1] for i, token in enumerate(self._tokens) if token.type == "heading_open")
        texts = ("".join(child.content for child in heading.children) for heading in headings)
        return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in texts}

    @property
    def commands(self):
        """The shell blocks' commands, and each span of code in the text, which may be one."""
        spans = [token.content for token in self._inline if token.type == "code_inline"]
        return spans + [command for block in self.blocks if block.language == "sh" for command in commands(block)]


def commands(block):
    lines = block.code.replace("\\\n", " ").splitlines()
    return [re.sub(r"\s+#.*", "", line) for line in lines if shlex.split(line, comments=True)]


def without_variables(command):
    """A command less the NAME=VALUE words before it."""
    return re.sub(r"^(\w+=\S*\s+)+", "", command)


PAGES = [Page(path) for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]]
BLOCKS = [block for page in PAGES for block in page.blocks]
