"""Finds the stretches of a line that a translation must copy: markup, fields and codes.

Every pattern starts only where its run of characters starts, or is bounded, so that a line takes linear time.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import regex

from .marked import Marked, Span, gaps
from .placeholders import PLACEHOLDER
from .words import SPACED_LETTER, TOKEN, UNSPACED

PRINTF = (
    r"%(?P<position>[1-9]\d?\$|\([\w.-]{1,80}\))?(?P<form>[-+#0']{0,4}(?:\d{1,4}|\*(?:\d\$)?)?"
    r"(?:\.(?:\d{1,4}|\*(?:\d\$)?)?(?=[a-zA-Z]))?(?:hh|ll|[hlLqjzt])?(?:[a-zA-Z@]|<PRI\w{1,12}>))"
)
LONGEST_WORD = 100  # a longer run without a space is data, such as a key

_W = rf"[\w--[{UNSPACED}]]"
_IN_URL = rf"[^\s<>\"“”«»()\p{{Extended_Pictographic}}\u3000-\u303f\uff01-\uff65{UNSPACED}]"
_URL_START = r"(?<![a-zA-Z0-9])(?:[a-zA-Z][a-zA-Z0-9+]{1,15}://|www\.)"
_URL_END = r"(?<![.,;:!?'\u2019\]}*])"  # the sentence's own punctuation is no part of it
_IN_NAME = rf"[{_W}\-]"
_ATTRIBUTES = r"""(?:\s++[\w:.-]++(?:=(?:"[^"<]*+"|'[^'<]*+'|[^\s<>]*+))?+)*+"""
_MARKUP = {
    # Attributes without a value count only beside one with a value, since `<your name here>` is text.
    "tag": rf"</?[a-zA-Z0-9][\w:.-]{{0,50}}+(?:(?=[^<>=]*+=){_ATTRIBUTES})?\s*+/?>|<!--[^<>]*+(?<=--)>"
    r"|(?:\x1b|\\e|\\033|\\x1[bB])\[[\d;]{0,20}+[a-zA-Z]",  # a terminal's colour
    "link": rf"{_URL_START}(?:{_IN_URL}|\({_IN_URL}{{0,200}}\)|(?<=[/=])[{UNSPACED}]++)+{_URL_END}"
    rf"|(?<![{_IN_NAME}.+])[{_IN_NAME}.+]{{1,64}}+@{_IN_NAME}{{1,63}}(?:\.{_IN_NAME}{{1,63}})+",
    "field": r"\$?\{\{[^{}]{1,80}+\}\}|\$?\{[^{}\s]{0,80}+\}|\$\([\w.-]{1,80}+\)|%L\d"
    r"|\{\s?\w{1,80}+\s?,(?:[^{}]++|(?P<nested>\{(?:[^{}]++|\{(?:[^{}]++|\{[^{}]*+\})*+\})*+\}))*+\}"  # ICU's
    rf"|%[A-Z_]{{3,40}}%|%%|%\{{\w{{1,80}}\}}|(?<!\d){PRINTF}|{PRINTF}(?!\p{{L}})|(?<![\w%])%\d(?![.,]?\d)",
    "code": r"\[(?:--?[\w=<>-]{0,60}+|<[\w-]{1,40}+>(?:\.\.\.)?)\]",  # an optional part of a command line
    "placeholder": PLACEHOLDER.pattern,
    "emoji": r"(?=\p{Emoji_Presentation}|\p{Emoji}[\ufe0f\u20e3\p{Emoji_Modifier}])\X",
}
_MARKUP_PATTERN = regex.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _MARKUP.items()), regex.V1)
_MAY_HOLD_MARKUP = regex.compile(r"[<@{%$\\\x1b⟦\u20e3\ufe0f\U0001f000-\U0001ffff\u231a-\u2b55]|://|www\.|\[-")

# A code is a run without spaces that is spelled as no word of any language is.
_RUN = regex.compile(
    rf"`[^`\n]{{1,200}}+`|\[[A-Z]*+\d[A-Z\d_]{{0,20}}+\]|&lt;/?[\w.:-]{{1,50}}+/?&gt;|&#?\w{{1,10}};"
    r"|\\[nrt]|([._*=~-])\1{3,}+"
    rf"|(?P<run>(?:--?|[@#$]|[~.]{{0,2}}/|\.)?{_W}++(?:(?:[./\\:=+-]|::|:\\|->){_W}++)*+(?:\(\)|/(?!\S))?)",
    regex.V1,
)
_CODE_SIGNS = regex.compile(
    r"^(?:--?|[@#$])\p{L}|^[~.]{0,2}/|^\.\p{Ll}"  # an option, a handle, a variable, a path
    r"|_|\\|::|->|\(\)$|=|^\p{Ll}++\p{Lu}(?!nnen$|n$)"  # an identifier, but not a German plural such as `lehrerInnen`
    r"|^[\w/-]{2,}+(?:\.[\w-]++)*\.(?:[a-z][a-z\d]{0,3}|[A-Z]{2,4})$|\w\w\.\w\w++\.\p{L}\w"  # a file's or a host's name
    r"|^[a-z]{1,6}+\d{2,}+[a-z]|^\d++[a-f]++\d[\da-f]{3}"  # a hash or a serial number
    rf"|^.{{{LONGEST_WORD}}}"
)
_MAY_HOLD_CODES = regex.compile(
    rf"[`\[&\\_=@#$/]|(?<!\w)[-.]\p{{L}}|\w[.:]:?\p{{L}}|\p{{Ll}}[\p{{Lu}}\d]|\d[a-f]|\(\)|->|([.*~-])\1{{3}}"
    rf"|(?<!\S)\S{{{LONGEST_WORD}}}"
)
_GLUED_BEFORE = regex.compile(rf"(?r){SPACED_LETTER}{{0,20}}+", regex.V1)
_GLUED_AFTER = regex.compile(rf"{SPACED_LETTER}{{0,20}}+", regex.V1)
_AMOUNT_BEFORE = regex.compile(r"(?r)\d[\d.,]{0,30} ?$")
_AMOUNT_AFTER = regex.compile(r" ?\d(?:[.,]?\d){0,30}")
_WHOLE_WORD = regex.compile(
    rf"[@#]?{SPACED_LETTER}(?:['\u2019._-]?{SPACED_LETTER}|[\p{{M}}\u200c\u200d])*|(?=\S)\X", regex.V1
)


def mark(line: str, keep: Sequence[regex.Pattern[str]] = ()) -> Marked:
    """The line with its markup and codes, and with what the user's own patterns match."""
    marked = Marked(line, tuple(markup_spans(line)))
    if _MAY_HOLD_CODES.search(line):
        marked = marked.with_spans(span for gap in marked.gaps() for span in code_spans(line, *gap))
    own = [
        Span(found.start(), found.end(), found[0], "code")
        for pattern in keep
        for found in pattern.finditer(line)
        if found[0]
    ]
    return Marked(line, tuple(_merged(line, marked.with_spans(own).spans))) if own else marked


def markup_spans(line: str, start: int = 0, end: int | None = None) -> list[Span]:
    """Tags, links, e-mail addresses, fields and emoji."""
    if not _MAY_HOLD_MARKUP.search(line, start, end):
        return []
    matches: Any = _MARKUP_PATTERN.finditer(line, start, end)
    return [Span(found.start(), found.end(), found[0], found.lastgroup) for found in matches]


def code_spans(line: str, start: int, end: int) -> Iterator[Span]:
    """Options, handles, paths, identifiers, entities and rows of dots."""
    for found in _RUN.finditer(line, start, end):
        run, first = found["run"], found.start()
        if run and not run[0].isalnum() and first > 0 and (line[first - 1].isalnum() or line[first - 1] in ".%)>}"):
            run = run.lstrip("-@#$~./")  # the mark belongs to what comes before, as in `%s-Datei` or `so...und`
            first = found.end() - len(run)
        if run is None or _CODE_SIGNS.search(run):
            yield Span(first, found.end(), line[first : found.end()], "code")


def glued_words(marked: Marked) -> Iterator[Span]:
    """The letters that touch a field, as in `sha%d` and `%luKB`. They are no words of their own."""
    for (start, end), before, after in zip(marked.gaps(), [None, *marked.spans], [*marked.spans, None], strict=True):
        if before and before.kind == "field" and (found := _GLUED_AFTER.match(marked.text, start, end))[0]:
            yield Span(found.start(), found.end(), found[0])
            start = found.end()
        if after and after.kind == "field" and (found := _GLUED_BEFORE.match(marked.text, start, end))[0]:
            yield Span(found.start(), found.end(), found[0])


def unspellable_words(marked: Marked, can_spell: Callable[[str], bool]) -> Iterator[Span]:
    """The words outside the spans that a vocabulary has no subwords for."""
    for start, end in marked.gaps():
        if not can_spell(marked.text[start:end]):
            taken = start
            for word in TOKEN.finditer(marked.text, start, end):
                if word.start() >= taken and not can_spell(word[0]):
                    first, taken = _with_amount(marked.text, word, taken, end)
                    yield Span(first, taken, marked.text[first:taken])


def words_and_marks(line: str) -> list[str]:
    """A line as a tagger's words. Punctuation stands alone, but `don't`, `@name`, `3.5` and a link stay whole."""
    spans, words = markup_spans(line), []
    for (start, end), span in zip(gaps(line, spans), [*spans, None], strict=True):
        words += [*_WHOLE_WORD.findall(line, start, end), *([span.output] if span else [])]
    return " ".join(words).split()


def _merged(line: str, spans: Sequence[Span]) -> list[Span]:
    """Spans that overlap become one."""
    bounds: list[list[Any]] = []
    for span in spans:
        if bounds and span.start < bounds[-1][1]:
            bounds[-1][1:] = max(bounds[-1][1], span.end), "code"
        else:
            bounds.append([span.start, span.end, span.kind])
    return [Span(start, end, line[start:end], kind) for start, end, kind in bounds]


def _with_amount(line: str, word: regex.Match, low: int, high: int) -> tuple[int, int]:
    """A currency's sign takes its number along: a price is copied whole."""
    if regex.fullmatch(r"\p{Sc}", word[0]):
        if before := _AMOUNT_BEFORE.search(line, max(low, word.start() - 32), word.start()):
            return before.start(), word.end()
        if after := _AMOUNT_AFTER.match(line, word.end(), high):
            return word.start(), after.end()
    return word.span()
