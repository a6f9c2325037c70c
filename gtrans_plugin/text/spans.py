"""Finds the stretches of a line that a translation must copy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import regex

from .placeholders import PLACEHOLDER
from .words import SPACED_LETTER, TOKEN, UNSPACED

_IN_URL = rf"[^\s<>\"“”«»()\p{{Extended_Pictographic}}\u3000-\u303f\uff01-\uff65{UNSPACED}]"
_URL_START = r"(?<![a-zA-Z0-9])(?:[a-zA-Z][a-zA-Z0-9+]{1,15}://|www\.)"
_URL_END = r"(?<![.,;:!?'\u2019\]}*])"  # the sentence's own punctuation is no part of it
_IN_NAME = rf"[[\w\-]--[{UNSPACED}]]"
_KINDS = {
    "tag": r"</?[a-zA-Z0-9][\w:.-]{0,50}(?:\s+[^<>=\s]{1,50}=[^<>]{0,2000})?\s?/?>",
    "url": rf"{_URL_START}(?:{_IN_URL}|\({_IN_URL}{{0,200}}\)|(?<=[/=])[{UNSPACED}]++)+{_URL_END}",
    "email": rf"(?<![{_IN_NAME}.+])[{_IN_NAME}.+]{{1,64}}@{_IN_NAME}{{1,63}}(?:\.{_IN_NAME}{{1,63}})+",
    "field": r"\$?\{\{[^{}]{1,80}\}\}|\$?\{[^{}\s]{0,80}\}|(?<![\w%])%(?:\(\w{1,80}\)|\d\$)?[sd]\b",
    "placeholder": PLACEHOLDER.pattern,
    "emoji": r"(?=\p{Emoji_Presentation}|\p{Emoji}[\ufe0f\u20e3\p{Emoji_Modifier}])\X",
}
_LITERAL = regex.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items()), regex.V1)
_MAY_HOLD_ONE = regex.compile(r"[<@{%⟦\u20e3\ufe0f\U0001f000-\U0001ffff\u231a-\u2b55]|://|www\.")
_TAG = regex.compile(_KINDS["tag"])
_AMOUNT_BEFORE = regex.compile(r"(?r)\d[\d.,]{0,30} ?$")
_AMOUNT_AFTER = regex.compile(r" ?\d(?:[.,]?\d){0,30}")
_WHOLE_WORD = regex.compile(
    rf"[@#]?{SPACED_LETTER}(?:['\u2019._-]?{SPACED_LETTER}|[\p{{M}}\u200c\u200d])*|(?=\S)\X", regex.V1
)
_NEVER_CLOSED = regex.compile(r"<(?:br|hr|img|input|wbr)\b|.*/>$")


@dataclass(frozen=True)
class Span:
    """`line[start:end]`, which the translation has as `output`."""

    start: int
    end: int
    output: str
    is_word: bool = True  # it has a place in the sentence's grammar, unlike a tag or an emoji
    is_term: bool = False  # it is from a glossary

    @property
    def depth(self) -> int:
        """How many more tags it opens than it closes."""
        tags = [tag for tag in _TAG.findall(self.output) if not _NEVER_CLOSED.match(tag)]
        return sum(-1 if tag.startswith("</") else 1 for tag in tags)


def literal_spans(line: str) -> list[Span]:
    """Links, e-mail addresses, emoji, `{fields}` and tags."""
    if not _MAY_HOLD_ONE.search(line):
        return []
    matches = _LITERAL.finditer(line)
    return [Span(one.start(), one.end(), one[0], one.lastgroup not in ("tag", "emoji")) for one in matches]


def copied_spans(line: str, can_spell: Callable[[str], bool]) -> list[Span]:
    """The literal spans, and the words that a vocabulary cannot spell. Neighbours are joined into one."""
    spans: list[Span] = []
    for span in _with_unknown_words(line, literal_spans(line), can_spell):
        if spans and not line[spans[-1].end : span.start].strip():
            spans[-1] = replace(spans[-1], end=span.end, is_word=spans[-1].is_word or span.is_word)
        else:
            spans.append(span)
    return [replace(span, output=line[span.start : span.end]) for span in spans]


def words_and_marks(line: str) -> list[str]:
    """A line as a tagger's words. Punctuation stands alone, but `don't`, `@name`, `3.5` and a link stay whole."""
    literals, words = literal_spans(line), []
    for (start, end), literal in zip(gaps(line, literals), [*literals, None], strict=True):
        words += [*_WHOLE_WORD.findall(line, start, end), *([literal.output] if literal else [])]
    return " ".join(words).split()


def gaps(line: str, spans: list[Span]) -> Iterator[tuple[int, int]]:
    """The start and end of the text before each span, and after the last."""
    return zip([0, *(span.end for span in spans)], [*(span.start for span in spans), len(line)], strict=True)


def _with_unknown_words(line: str, literals: list[Span], can_spell: Callable[[str], bool]) -> Iterator[Span]:
    for (start, end), literal in zip(gaps(line, literals), [*literals, None], strict=True):
        if not can_spell(line[start:end]):
            taken = start
            for word in TOKEN.finditer(line, start, end):
                if word.start() >= taken and not can_spell(word[0]):
                    first, taken = _with_amount(line, word, taken, end)
                    yield Span(first, taken, line[first:taken])
        if literal:
            yield literal


def _with_amount(line: str, word: regex.Match, low: int, high: int) -> tuple[int, int]:
    """A currency's sign takes its number along: a price is copied whole."""
    if regex.fullmatch(r"\p{Sc}", word[0]):
        if before := _AMOUNT_BEFORE.search(line, max(low, word.start() - 32), word.start()):
            return before.start(), word.end()
        if after := _AMOUNT_AFTER.match(line, word.end(), high):
            return word.start(), after.end()
    return word.span()
