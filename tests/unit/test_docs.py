"""The manual's generated tables are current, and its links lead somewhere."""

import re
import sys
from dataclasses import dataclass

import pytest
from support.commands import ROOT

sys.path.append(str(ROOT))
from docs import reference
from gtrans_plugin.options import COUNT, ON_OR_OFF, SWITCH, Options, flag

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """The anchors that GitHub gives to a page's headings."""
    titles = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in link]


def test_the_reference_is_current():
    page = reference.PAGE.read_text("utf-8")
    assert page == reference.rewritten(page), "run python -m docs.reference"


def test_a_declared_flag_shows_its_values_and_its_default():
    @dataclass
    class Example(Options):
        size: int = flag(3, COUNT, "the size")
        other: int = flag(None, COUNT, "another size (default: that of --size)")
        tidy: bool = flag(True, ON_OR_OFF, "tidy up")
        loud: bool = flag(False, SWITCH, "say more")

    assert reference.flag_rows(Example.add_flags) == [
        ("`--size`", "the size", "a whole number of at least 1", "3"),
        ("`--other`", "another size", "a whole number of at least 1", "that of `--size`"),
        ("`--tidy`, `--no-tidy`", "tidy up", "", "on"),
        ("`--loud`", "say more", "", ""),
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_and_anchor_resolves(page):
    def resolves(link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in links(page) if not resolves(link)] == []


def test_the_readme_leads_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in links(ROOT / "README.md")}
    assert set(ROOT.glob("docs/*.md")) - linked == set()
