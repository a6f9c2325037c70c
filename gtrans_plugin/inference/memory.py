"""Approved translations, which are used in place of the model's wherever their source matches exactly."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..documents.job import Approval, Message
from ..text.layout import Part, peel
from ..text.lines import tidy
from ..text.marked import Marked
from ..text.words import as_source
from .checks import Fault
from .joining import Drafts
from .results import Draft
from .sentences import Sentences
from .steps import Steps

OTHER_CONTEXT = "the translation was approved for another context"


class Memory:
    """Sources match but for their white space. Of several translations the commonest counts, and then the first."""

    def __init__(self, entries: Iterable[Sequence[str]]) -> None:
        """Each entry is a source, its translation, and perhaps a context."""
        self._translations: dict[tuple[str, str], str] = {}
        self._contexts: dict[str, str] = {}  # each source's first, for those that have one
        repeats: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for entry in entries:
            source, target, context = as_source(entry[0]), entry[1].strip(), "".join(entry[2:])
            if (source, context) in self._translations and target:
                repeats[source, context][target] += 1
            elif source and target:
                self._translations[source, context] = target
                if context:
                    self._contexts.setdefault(source, context)
        for key, others in repeats.items():
            self._translations[key] = (Counter([self._translations[key]]) + others).most_common(1)[0][0]
        self.longest = max((len(source) for source, _ in self._translations), default=0)

    def find(self, text: str, context: str = "") -> Approval | None:
        """One line gets one line, and a text of several lines only a translation that has several."""
        source = as_source(text)
        for own in (context, "", self._contexts.get(source, "")):
            if found := self._translations.get((source, own)):
                if "\n" not in text.strip():
                    found = tidy(found) if "\n" in found or "\r" in found else found
                elif "\n" not in found:
                    return None
                return Approval(found, None if own == context else OTHER_CONTEXT)
        return None

    def approvals(self, messages: Iterable[Message]) -> dict[Message, Approval]:
        return {message: found for message in messages if (found := self.find(*message))}


class Approved(Marked):
    """A translation from the memory, in the place of its source."""


class Borrowed(Approved):
    """One that was approved for another context."""


@dataclass
class RememberingSentences(Sentences):
    """The longest run of sentences that the memory knows is taken from it, whether that is one or a whole text."""

    memory: Memory | None = None

    def translate_parts(self, parts: Sequence[Part], cuts: int = 0) -> Steps[Drafts]:
        return super().translate_parts(_with_approved(parts, self.memory) if self.memory and not cuts else parts, cuts)

    def translate(self, sentence: Marked, cuts: int = 0, goes_on: bool = False) -> Steps[Drafts]:
        if isinstance(sentence, Approved):
            faults = (Fault(OTHER_CONTEXT, 1),) if isinstance(sentence, Borrowed) else ()
            return [Draft(Marked(sentence.text), faults=faults)] * self.count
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
            best = [*filter(None, margins[:1]), _as_part(found), *filter(None, margins[1:])], end + 1
        elif end == start and isinstance(part, Marked):
            before, sentence, after = peel(part)
            if sentence.text != text and (found := memory.find(sentence.text)):
                best = [_as_part(found, before.text, after.text)], end + 1
    return best


def _as_part(found: Approval, before: str = "", after: str = "") -> Approved:
    return (Borrowed if found.doubt else Approved)(before + found.text + after)


def _fields(part: Part) -> int:
    return 0 if isinstance(part, str) else sum(span.kind == "field" for span in part.spans)
