"""What the manual names exists: pages, headings, commands, flags, scripts and make's targets."""

import functools
import re
from urllib.parse import unquote, urlsplit

import pytest

from tests.footage import keepsight
from tests.manual.pages import PAGES, ROOT, Page, without_variables

pytestmark = pytest.mark.parametrize("page", PAGES, ids=str)
FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")


@functools.cache
def flags_of(command):
    done = keepsight(*command, "--help")
    assert done.returncode == 0, done.stderr
    return set(FLAG.findall(done.stdout))


def test_links_lead_somewhere(page):
    for link in page.links:
        if not (parts := urlsplit(link)).scheme:
            target = (page.path.parent / unquote(parts.path)).resolve() if parts.path else page.path
            assert target.exists(), link
            assert target.is_relative_to(ROOT), link
            assert not parts.fragment or parts.fragment in Page(target).anchors, link


def test_commands_and_their_flags_exist(page):
    targets = " ".join(re.findall(r"^(\w[\w -]*):(?!=)", (ROOT / "Makefile").read_text(), re.M)).split()
    for command in page.commands:
        match without_variables(command).split():
            case ["keepsight", name, *_]:
                assert set(FLAG.findall(command)) <= flags_of((name,) if re.match("[a-z]", name) else ()), command
            case ["make", target, *_]:
                assert target in targets, command
            case ["python", "-m", module, *_] if re.match(r"(benchmarks|tests)\.\w", module):
                path = ROOT / module.replace(".", "/")
                assert path.with_suffix(".py").exists() or (path / "__main__.py").exists(), command
            case ["python", script, *_] if script.endswith(".py"):
                assert (ROOT / script).exists(), command
