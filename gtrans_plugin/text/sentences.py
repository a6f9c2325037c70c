"""Cuts a paragraph into sentences, and a sentence that is too much for a model into pieces."""

from collections.abc import Iterator
from itertools import accumulate, pairwise

import regex
import sentencex

from .lexicon import Lexicon
from .marked import BLANK, Marked
from .words import UNSPACED

WINDOW = 2000  # characters that the splitter reads at once, which keeps its time linear

_MAY_END_INSIDE = regex.compile(r"[^\p{Sentence_Terminal}…;\p{Thai}\p{Lao}]*+.[^\p{L}\p{N}]*+.")  # and later a letter
# The splitter keeps quotations and brackets whole, so it is not shown them.
_ENCLOSING = regex.compile(r"[\p{Ps}\p{Pe}\p{Pi}\p{Pf}\"]|(?<!\w)'|'(?!\w)")
_CLOSING = regex.compile(r"[\p{Pe}\p{Pi}\p{Pf}\"']*+")
_AFTER_STOP = regex.compile(r"(?<=(?P<last>[\p{L}\p{M}]{1,9}|\d{1,9})(?P<stop>[.!?])(?P<gap> {0,4}))\b(?P<next>\w++)")
_THAI_CLAUSE = regex.compile(r"(?<=[\p{Thai}\p{Lao}]{15}) (?=[\p{Thai}\p{Lao}]{15})")  # they end sentences with a space
_SPEECH = regex.compile(
    r"""(?<=\p{L}): (?=["„“«»] ?\p{Lu}[^"„“”«»]{8,300}+(?<=[.!?] ?))"""
)  # a quoted sentence follows
_NEXT_WORD = regex.compile(r"[^\w\ufffc]{0,9}+(\p{L}*+)")
_ORDINAL = regex.compile(r"(?r)(?<![\d.,:])\d{1,3}\. *+$")
# Places at which a sentence may be cut, best first.
_BOUNDARY = regex.compile(
    r"((?<=[\p{Sentence_Terminal}…][\p{Pe}\p{Pf}\p{Pi}\"]?) (?=\P{Ll})|(?<=\p{Ll}{2}[.!?])(?=\p{Lu}\p{Ll}))"
    r"|((?<=[;:!?]|\s\p{Pd}) |(?<=[\uff1b\uff1a]))|((?<=[,\u060c)]) | (?=\()|(?<=[\uff0c\u3001]))"
    rf"|( )|((?<=[{UNSPACED}])(?=[{UNSPACED}])(?!\p{{M}}))|((?<=\P{{L}})(?!\p{{M}}))"
)
_BOUNDARY_COSTS = (0.0, 0.2, 0.35, 0.9, 1.0, 3.0)  # in pieces' lengths: how far off a better boundary may lie


def split_sentences(paragraph: Marked, lexicon: Lexicon) -> list[Marked]:
    """The sentences of a tidy text, each with the space after it: joined, they are the text. No span is cut."""
    if not (_MAY_END_INSIDE.match(paragraph.prose) or _SPEECH.search(paragraph.prose)):
        return [paragraph]
    windows = cut_into_pieces(paragraph, 1 + len(paragraph.text) // WINDOW, lexicon)
    return [part for window in windows for part in _between(window, sorted(set(_sentence_starts(window, lexicon))))]


def cut_into_pieces(text: Marked, count: int, lexicon: Lexicon) -> list[Marked]:
    """About `count` pieces of like length, each with the space after it. There are fewer if boundaries are scarce."""
    prose, cuts = text.prose, [0]
    for left in range(count, 1, -1):
        size = (len(prose) - cuts[-1]) / left
        low, high = int(cuts[-1] + 0.4 * size) + 1, min(int(cuts[-1] + 1.6 * size), len(prose) - 2)
        costs = {
            place: cost + abs(place - cuts[-1] - size) / size for place, cost in _boundaries(prose, low, high, lexicon)
        }
        if not costs:
            high = (found := _BOUNDARY.search(prose, max(low, high))) and found.end()
            costs = dict(_boundaries(prose, high, high, lexicon)) if high else {}
        if not costs or (best := min(costs, key=costs.__getitem__)) >= len(prose) - 1:
            break
        cuts.append(best)
    return _between(text, cuts[1:])


def _boundaries(prose: str, low: int, high: int, lexicon: Lexicon) -> Iterator[tuple[int, float]]:
    for found in _BOUNDARY.finditer(prose, max(low - 1, 0), min(high + 2, len(prose))):
        place, cost = found.end(), _BOUNDARY_COSTS[found.lastindex - 1]
        if low <= place <= high and prose[place - 1 : place + 1] != BLANK * 2 and not prose.startswith(" ", place):
            if found[4]:  # without punctuation, a clause most likely starts at a word such as `and` or `The`
                word, before = _NEXT_WORD.match(prose, place)[1], prose[max(place - 20, 0) : place].split()[-1:]
                if word and lexicon.is_common(word) and not any(map(lexicon.is_common, before)):
                    cost = 0.1 if word.istitle() else 0.6
            yield place, cost


def _sentence_starts(window: Marked, lexicon: Lexicon) -> Iterator[int]:
    text, prose = window.text, window.prose
    shown = list(_ENCLOSING.sub(" ", prose))
    for span in window.spans:  # the splitter sees a link as a word, and a tag or an emoji as white space
        size = span.end - span.start
        shown[span.start : span.end] = "X".ljust(size, "x") if span.is_word else " " * size
    yield from (found.end() for pattern in (_THAI_CLAUSE, _SPEECH) for found in pattern.finditer(prose))

    has_no_capitals = prose.islower()
    for found in _AFTER_STOP.finditer("".join(shown)):
        last, word = found["last"], found["next"]
        if not found["gap"]:
            if len(last) > 2 and last.isalpha() and word.istitle() and lexicon.is_common(word):
                yield found.start()
        elif word[0].isdigit():  # the splitter starts no sentence with one, for the sake of `No. 5`
            shown[found.start()] = "X" if len(last) >= 5 and last.isalpha() else word[0]
        elif word.islower() and last.isalpha() and prose[found.start("gap") : found.start()] == " ":
            is_start = len(last) > 2 if has_no_capitals else len(last) > 3 and lexicon.is_common(word)
            shown[found.start()] = "X" if is_start else word[0]

    masked = "".join(shown)
    openings = {span.start for span in window.spans if span.depth > 0}
    for start in accumulate(map(len, sentencex.segment(lexicon.language or "en", masked)[:-1])):
        end = len(masked[:start].rstrip(" "))
        while masked.startswith(" ", start):
            start += 1
        word = _NEXT_WORD.match(prose, end)[1]
        if _ORDINAL.search(prose, 0, end) and not (word and lexicon.is_common(word)):
            continue
        if start == len(masked) or masked[start] in ",;" or (masked[start].islower() and prose[end:start] != " "):
            continue  # the sentence goes on after a quotation
        # What sticks to the sentence's end stays with it, as `</b>` and a closing quotation mark do.
        places = (at for at in range(end, start) if prose[at] == " " or at in openings)
        cut = next(places, start if window.spans else _CLOSING.match(prose, end, start).end())
        cut += prose.startswith(" ", cut)
        is_inside_span = prose[cut - 1 : cut + 1] == BLANK * 2 and cut not in openings
        if end and (cut > end or not text[end - 1].isascii()) and not is_inside_span:
            yield cut


def _between(text: Marked, cuts: list[int]) -> list[Marked]:
    return [text.cut(start, end) for start, end in pairwise([0, *cuts, len(text.text)]) if start < end] or [text]
