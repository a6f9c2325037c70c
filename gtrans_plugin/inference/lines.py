"""From raw text to its translations, around any search. It needs no torch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice

import regex

from ..text.icu import NUMBER_SIGN, branches
from ..text.layout import Part, has_letters, split_columns
from ..text.marked import Edit, Marked, Span
from ..text.positions import with_numbered_fields
from ..text.sentences import split_sentences
from ..text.spans import mark
from ..text.words import as_source, without_layout_marks
from .joining import Drafts, with_spaces_apart
from .results import Translation
from .sentences import Sentences
from .steps import Search, Steps, run_jobs, together

_SPACES = regex.compile(r"[\s\x1c-\x1f]+")

Patterns = Sequence[regex.Pattern[str]]


@dataclass
class Lines:
    search: Search
    sentences: Sentences

    def translate(
        self, texts: Iterable[str], buffer_size: int, progress: Callable[[int], object]
    ) -> Iterator[list[Translation]]:
        """Each text's translations, best first. A text is a line, or several with their line breaks."""
        remaining = iter(texts)
        while jobs := [self._translations(text) for text in islice(remaining, buffer_size)]:
            yield from run_jobs(jobs, self.search, progress, merges_repeats=not self.sentences.are_samples)

    def _translations(self, text: str) -> Steps[list[Translation]]:
        drafts = yield from self._drafts(text, self.sentences.judge.keep)
        return [replace(draft, text=with_numbered_fields(draft.text)).finished() for draft in drafts]

    def _drafts(self, text: str, keep: Patterns) -> Steps[Drafts]:
        judge, origins = self.sentences.judge, count()
        parts: list[Part] = []
        inner: Drafts = []
        for number, line in enumerate(text.split("\n")):
            parts += ["\n"] if number else []
            if judge.checks and not has_letters(line) and "{" not in line:  # `{}` counts among the fields
                parts += [line]
                continue
            line = without_layout_marks(line) if judge.checks else as_source(line)
            marked = _with_origins(mark(line, keep), origins) if judge.copies else Marked(line)
            if "{" in line:
                fields = yield from together([self._with_branches_translated(span, keep) for span in marked.spans])
                marked = Marked(line, tuple(span for span, _ in fields))
                inner += (branch for _, own in fields for branch in own)
            parts += self._parts(marked)
        drafts = yield from self.sentences.translate_parts(parts)
        return [draft.with_doubts_of(inner) for draft in drafts] if inner else drafts

    def _with_branches_translated(self, span: Span, keep: Patterns) -> Steps[tuple[Span, Drafts]]:
        places = list(branches(span.output)) if span.kind == "field" else []
        found = yield from together([self._drafts(span.output[a:b], [*keep, NUMBER_SIGN]) for a, b in places])
        edits = (Edit(*place, drafts[0].text.text) for place, drafts in zip(places, found, strict=True))
        return replace(span, output=Marked(span.output).edited(edits).text), [drafts[0] for drafts in found]

    def _parts(self, line: Marked) -> list[Part]:
        """A line's sentences, and the layout around them."""
        judge = self.sentences.judge
        parts: list[Part] = []
        for column in split_columns(line) if judge.checks else [line]:
            if isinstance(column, str):
                parts += [column] if column else []
                continue
            if "  " in column.text or not column.text.isprintable():
                column = column.rewritten(lambda text: _SPACES.sub(" ", text))
            parts += with_spaces_apart(
                split_sentences(column, judge.languages.source) if self.sentences.splits else [column]
            )
        return parts


def _with_origins(line: Marked, origins: Iterator[int]) -> Marked:
    return Marked(line.text, tuple(replace(span, origin=next(origins)) for span in line.spans)) if line.spans else line
