"""What stands between tags, brackets or quotation marks in the source stands between them in the result."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, pairwise

import regex

from ...text.enclosures import DOUBLE_QUOTES, Enclosure, between_brackets, between_quotes, between_tags
from ...text.marked import Marked
from ...text.words import size_of
from . import Fault, Languages, quoted

LEAST_SHARE, SPARE = 0.4, 3  # of the letters that the same marks hold on the other side
_MAY_ENCLOSE = regex.compile(rf"[(<{DOUBLE_QUOTES}]")
_QUOTE = regex.compile(rf"[{DOUBLE_QUOTES}\u2039\u203a\u201a]|(?<!\w)['\u2018\u2019]|['\u2018\u2019](?!\w)")
_DOUBLE_QUOTE = regex.compile(f"[{DOUBLE_QUOTES}]")
_OPENING, _CLOSING = regex.compile("[(\uff08]"), regex.compile("[)\uff09]")


def find_faults(source: Marked, result: Marked, languages: Languages) -> Iterator[Fault]:
    if not _MAY_ENCLOSE.search(source.text):
        return
    given, written = _elements(source), _elements(result)
    for tag in dict.fromkeys(tag for tag, _ in _empty_tags(result) - _empty_tags(source)):
        yield Fault(f"{quoted(tag)} has lost its words", 2, apart=tuple(given.get(tag, ())))

    source_sizes, result_sizes = _element_sizes(source), _element_sizes(result)
    for tag, (element, *others) in given.items():
        if tag in written and not others:
            sizes = source_sizes[element], result_sizes[written[tag][-1]]
            if min(sizes) < LEAST_SHARE * max(sizes) - SPARE:
                yield Fault(f"{quoted(tag)} seems to hold other words", 1, apart=(element,))

    if brackets := between_brackets(source):
        (opened, closed), (wanted_open, wanted_closed) = _brackets(result), _brackets(source)
        if opened < wanted_open or opened - closed != wanted_open - wanted_closed:
            yield Fault("a bracket is missing", 1, apart=tuple(brackets))
        elif _held(between_brackets(result), result) < LEAST_SHARE * _held(brackets, source) - SPARE:
            yield Fault("the brackets have lost their words", 1, apart=tuple(brackets))

    if quotes := between_quotes(source):
        is_unpaired = len(_DOUBLE_QUOTE.findall(result.prose)) % 2 > len(_DOUBLE_QUOTE.findall(source.prose)) % 2
        if is_unpaired or len(_QUOTE.findall(result.prose)) < 2:
            yield Fault("a quotation mark is missing", 0.5, apart=tuple(quotes))


def _opening(element: Enclosure, text: Marked) -> str:
    return text.text[element.start : element.inner_start]


def _elements(text: Marked) -> dict[str, list[Enclosure]]:
    """The elements by their opening tags."""
    found: dict[str, list[Enclosure]] = {}
    for one in between_tags(text):
        found.setdefault(_opening(one, text), []).append(one)
    return found


def _element_sizes(text: Marked) -> dict[Enclosure, float]:
    """The size of what each element holds. The text is measured once, however deeply the elements are nested."""
    elements = list(between_tags(text))
    places = sorted({place for one in elements for place in (one.inner_start, one.inner_end)})
    sizes = (size_of(text.text[start:end]) for start, end in pairwise(places))
    before = dict(zip(places, accumulate(sizes, initial=0), strict=False))
    return {one: before[one.inner_end] - before[one.inner_start] for one in elements}


def _empty_tags(text: Marked) -> Counter[tuple[str, bool]]:
    """Each element that holds no word, and once more each that holds no field or code either."""
    words = Marked(text.text, tuple(span for span in text.spans if span.kind != "term")).prose
    return Counter(
        (_opening(one, text), is_all)
        for one in between_tags(text)
        for is_all, shown in ((False, words), (True, text.text))
        if not any(map(str.isalnum, shown[one.inner_start : min(one.inner_end, one.inner_start + 200)]))
    )


def _held(enclosures: list[Enclosure], text: Marked) -> float:
    return sum(size_of(text.text[one.inner_start : one.inner_end]) for one in enclosures)


def _brackets(text: Marked) -> tuple[int, int]:
    return len(_OPENING.findall(text.prose)), len(_CLOSING.findall(text.prose))
