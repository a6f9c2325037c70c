"""Parts a line's layout from its words. The layout is copied, so no model can lose it."""

from itertools import pairwise

import regex

from .enclosures import DOUBLE_QUOTES
from .marked import BLANK, Marked
from .masking import grouped, partners

Part = Marked | str  # words to translate, or layout to keep

# A bullet, a heading's or a quotation's mark, a number such as `1.` or `(a)`, or a check box; each before a space.
_MARKER = (
    r"(?!\ufffc)(?:[-*+>#|\p{Pd}\u2022\u2023\u2043\u00b7\p{So}]{1,6}+|\(?(?:\d{1,3}+(?:\.\d{1,3}+)*+|[a-z])\)|\[[ xX]\]"
)
_MARKER += r"|\d{1,2}+(?:\.\d{1,2}+)*+\.(?=\s++[\p{Lu}\ufffc]))"
_START = regex.compile(rf"\s*+(?:{_MARKER}\s++){{0,6}}")
_COLUMN_GAP = regex.compile(r"(?<!\s)(?:\s{3,}+| ?[\t\n\v\f\u2028\u2029]\s*+|(?<=\ufffc)  )")
_ENDED = regex.compile(r"(?r)[\p{Sentence_Terminal}…][\p{Pe}\p{Pf}\p{Pi}\"']{0,9} ?$")
_QUOTES = "\"'„“”\u201a\u2018\u2019«»\u2039\u203a「」『』"
_BRACKETS = dict(zip("([{\uff08", ")]}\uff09", strict=True))
_QUOTED_SENTENCE = regex.compile(rf"[{DOUBLE_QUOTES}][^{DOUBLE_QUOTES}]{{8,}}+(?<=[.!?] ?)[{DOUBLE_QUOTES}]")
_INNER_QUOTE = regex.compile(rf"(?<!\w)[{_QUOTES}]|[{_QUOTES}](?!\w)")  # not an apostrophe


def has_letters(text: str) -> bool:
    return any(map(str.isalpha, text))


def ends_sentence(text: str) -> bool:
    return bool(_ENDED.search(text))


def split_columns(line: Marked) -> list[Part]:
    """Indents, bullets, the gaps between columns and trailing spaces are layout."""
    start, end = _START.match(line.prose).end(), len(line.prose.rstrip())
    gaps = (found.span() for found in _COLUMN_GAP.finditer(line.prose, start, end))
    bounds = [0, start, *(place for gap in gaps for place in gap), max(start, end), len(line.text)]
    return [
        line.cut(first, last) if is_text % 2 else line.text[first:last]
        for is_text, (first, last) in enumerate(pairwise(bounds))
    ]


def peel(sentence: Marked) -> tuple[Marked, Marked, Marked]:
    """What stands before the sentence proper, that sentence, and what stands after it.

    An emoji or a tag at either end, or a link after the full stop, goes to the same end of any translation. A tag
    stays in if its partner does. So does a quotation mark or a bracket, unless the pair holds a whole sentence.
    """
    start, end = _without_outer_spans(sentence) if sentence.spans else (0, len(sentence.text))
    prose = sentence.prose
    if _QUOTED_SENTENCE.fullmatch(prose, start, end):
        start, end = start + 1 + prose.startswith(" ", start + 1), end - 1 - prose.endswith(" ", start, end - 1)
    for _ in range(3):
        if start < end and _is_unmatched(prose[start], prose[start + 1 : end]):
            start += 1 + prose.startswith(" ", start + 1, end)
        if start < end and _is_unmatched(prose[end - 1], prose[start : end - 1]):
            end -= 1 + prose.endswith(" ", start, end - 1)
    return sentence.cut(0, start), sentence.cut(start, end), sentence.cut(end, len(prose))


def _without_outer_spans(sentence: Marked) -> tuple[int, int]:
    text, groups = sentence.text, grouped(sentence.text, sentence.spans)
    first, last, partner = groups[0], groups[-1], partners(groups)
    if first is last and not has_letters(sentence.prose):
        return 0, len(text)
    leads = first.start == 0 and not first.is_word
    trails = last.end == len(text) and (not last.is_word or ends_sentence(sentence.prose[: last.start]))
    if not (leads and trails and partner.get(first) is last):
        leads, trails = leads and first not in partner, trails and last not in partner
    start = first.end + text.startswith(" ", first.end) if leads else 0
    return start, max(start, last.start - text.endswith(" ", 0, last.start)) if trails else len(text)


def _is_unmatched(mark: str, rest: str) -> bool:
    if mark == BLANK or mark.isalnum():
        return False
    if mark in _QUOTES:
        return mark not in "'\u2019" and len(_INNER_QUOTE.findall(rest)) % 2 == 0
    for opening, closing in _BRACKETS.items():
        if mark in (opening, closing):
            return rest.count(opening) == rest.count(closing)
    return False
