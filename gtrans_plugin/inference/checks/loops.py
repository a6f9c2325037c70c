"""The result does not say a thing again and again, unless its source does."""

from collections.abc import Iterator

import regex

from ...text.marked import Edit, Marked
from . import Fault, Languages, quoted

MOST_REPEATS = 2
# Up to eight words that follow themselves at once, or a few letters that do so three times.
_PHRASE_AGAIN = regex.compile(r"(?<![\w'-])(\w\w++(?: \w++){0,7}?)(?:,? \1(?![\w'-]))++", regex.IGNORECASE)
_LETTERS_AGAIN = regex.compile(r"(\p{L}[\p{L}-]{1,9}?)\1{2,}+|(\p{L})\2{4,}+")


def find_faults(source: Marked, result: Marked, languages: Languages) -> Iterator[Fault]:
    loops = [loop for loop in _loops(result.prose) if source.prose.count(loop[loop.lastindex]) < 2]
    if loops and sum(map(_extent, loops)) > 2 * sum(map(_extent, _loops(source.prose))):
        for loop in loops:
            unit = loop[loop.lastindex]
            once = Edit(loop.start() + len(unit), loop.end(), "")
            yield Fault(f"the translation repeats {quoted(unit)}", 1.5, (once,), is_last_resort=True)
    elif (repeats := _repeated_phrases(result.prose)) > MOST_REPEATS and repeats > 4 * _repeated_phrases(source.prose):
        yield Fault("the translation repeats itself", 1 + repeats / 20, pieces=2)


def _repeated_phrases(text: str) -> int:
    """How many runs of three words stand in the text for a second time."""
    words = text.lower().replace(",", "").split()
    runs = list(zip(words, words[1:], words[2:], strict=False))
    return len(runs) - len(set(runs))


def _loops(text: str) -> list[regex.Match]:
    """Many languages double a short word, as in `die die` and `nous nous`, so that alone is no loop."""
    words = text.lower().replace(",", " ").replace(".", " ").split()
    again = _PHRASE_AGAIN.finditer(text) if len(set(words)) < len(words) else ()
    return [*(one for one in again if len(one[1]) > 4 or _extent(one) > 6), *_LETTERS_AGAIN.finditer(text)]


def _extent(loop: regex.Match) -> int:
    return len(loop[0]) - len(loop[loop.lastindex])
