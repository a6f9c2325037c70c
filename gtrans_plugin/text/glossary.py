"""Terms with the translations that a user wants for them."""

from collections.abc import Iterable, Iterator

from ..errors import InputError
from .marked import Span
from .words import TOKEN, as_source

MAX_TERM_WORDS = 20


class Glossary:
    """A term matches whole words. One in lower case matches in any case, and the longest term at a place wins."""

    def __init__(self, rows: Iterable[tuple[int, str, str]], name: str) -> None:
        """`rows` are line numbers, terms and translations. `name` is their file's, for messages."""
        self.translations: dict[tuple[str, ...], str] = {}
        lines: dict[tuple[str, ...], int] = {}
        for number, term, translation in rows:
            words = tuple(TOKEN.findall(as_source(term)))
            if not words or not translation:
                raise InputError(f"{name}, line {number}: a term or its translation is empty")
            if len(words) > MAX_TERM_WORDS:
                raise InputError(f"{name}, line {number}: a term has at most {MAX_TERM_WORDS} words")
            if (first := self.translations.setdefault(words, translation)) != translation:
                raise InputError(
                    f"{name}, line {number}: {term!r} is {translation!r} here, but {first!r} in line {lines[words]}"
                )
            lines.setdefault(words, number)
        if not self.translations:
            raise InputError(f"{name} has no terms")
        self.lengths = sorted({len(words) for words in self.translations}, reverse=True)

    def find(self, line: str, start: int = 0, end: int | None = None) -> Iterator[Span]:
        """The terms in `line[start:end]`, in order."""
        tokens = list(TOKEN.finditer(line, start, end))
        words = tuple(token[0] for token in tokens)
        lowered, at = tuple(word.lower() for word in words), 0
        while at < len(words):
            for size in (size for size in self.lengths if at + size <= len(words)):
                own, low = words[at : at + size], lowered[at : at + size]
                if translation := self.translations.get(own) or self.translations.get(low):
                    yield Span(tokens[at].start(), tokens[at + size - 1].end(), translation, "term")
                    at += size - 1
                    break
            at += 1


def occurrences(term: str, text: str) -> Iterator[Span]:
    """Where `text` has the term as whole words. A term in lower case counts in any case."""
    wanted, tokens, at = TOKEN.findall(term), list(TOKEN.finditer(text)), 0
    words = [token[0].lower() if term == term.lower() else token[0] for token in tokens]
    while wanted and at < len(words):
        if words[at : at + len(wanted)] == wanted:
            yield Span(tokens[at].start(), tokens[at + len(wanted) - 1].end(), term, "term")
            at += len(wanted) - 1
        at += 1
