"""Approved translations, which are used in place of the model's wherever their source matches exactly."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..text.layout import Part, peel
from ..text.lines import tidy
from ..text.marked import Marked
from ..text.words import as_source
from .joining import Drafts
from .results import Draft
from .sentences import Sentences
from .steps import Steps


class Memory:
    """Sources match but for their white space. Of several translations the commonest counts, and then the first."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._translations: dict[str, str] = {}
        repeats: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for source, target in ((as_source(source), target.strip()) for source, target in pairs):
            if source in self._translations and target:
                repeats[source][target] += 1
            elif source and target:
                self._translations[source] = target
        for source, others in repeats.items():
            self._translations[source] = (Counter([self._translations[source]]) + others).most_common(1)[0][0]
        self.longest = max(map(len, self._translations), default=0)

    def find(self, text: str) -> str | None:
        """One line gets one line, and a text of several lines only a translation that has several."""
        found = self._translations.get(as_source(text))
        if found is None or "\n" not in text.strip():
            return found and (tidy(found) if "\n" in found or "\r" in found else found)
        return found if "\n" in found else None


class Approved(Marked):
    """A translation from the memory, in the place of its source."""


@dataclass
class RememberingSentences(Sentences):
    """The longest run of sentences that the memory knows is taken from it, whether that is one or a whole text."""

    memory: Memory | None = None

    def translate_parts(self, parts: Sequence[Part], cuts: int = 0) -> Steps[Drafts]:
        return super().translate_parts(_with_approved(parts, self.memory) if self.memory and not cuts else parts, cuts)

    def translate(self, sentence: Marked, cuts: int = 0, goes_on: bool = False) -> Steps[Drafts]:
        if isinstance(sentence, Approved):
            return [Draft(Marked(sentence.text))] * self.count
        return (yield from super().translate(sentence, cuts, goes_on))


def _with_approved(parts: Sequence[Part], memory: Memory) -> list[Part]:
    result: list[Part] = []
    start, fields = 0, sum(map(_fields, parts))
    while start < len(parts):
        found, start = _longest_match(parts, start, memory, fields)
        result += found
    return result


def _longest_match(parts: Sequence[Part], start: int, memory: Memory, all_fields: int) -> tuple[list[Part], int]:
    """What takes the place of the parts from `start` on, and where those end."""
    best: tuple[list[Part], int] = [parts[start]], start + 1
    text, fields, size = "", 0, 0
    for end in range(start, len(parts)):
        part = parts[end]
        own = part if isinstance(part, str) else part.text
        text, fields, size = text + own, fields + _fields(part), size + len(own.strip())
        if text.isspace() or not text or size > memory.longest:
            break
        # An approved text may number its fields, and those numbers would be wrong beside other fields.
        if not own.strip() or fields not in (0, all_fields):
            continue
        if found := memory.find(text):
            margins = text[: len(text) - len(text.lstrip())], text[len(text.rstrip()) :]
            best = [*filter(None, margins[:1]), Approved(found), *filter(None, margins[1:])], end + 1
        elif end == start and isinstance(part, Marked):
            before, sentence, after = peel(part)
            if sentence.text != text and (found := memory.find(sentence.text)):
                best = [Approved(before.text + found + after.text)], end + 1
    return best


def _fields(part: Part) -> int:
    return 0 if isinstance(part, str) else sum(span.kind == "field" for span in part.spans)
