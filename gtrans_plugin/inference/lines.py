"""From lines of raw text to their translations, around any search. It needs no torch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import regex

from ..text.icu import NUMBER_SIGN, branches
from ..text.layout import Part, has_letters, split_columns
from ..text.marked import Edit, Marked, Span
from ..text.sentences import split_sentences
from ..text.spans import mark
from ..text.words import as_source, without_layout_marks
from .results import Draft, Translation
from .sentences import Sentences, with_spaces_apart
from .steps import Search, Steps, run_jobs, together

_SPACES = regex.compile(r"[\s\x1c-\x1f]+")


@dataclass
class Lines:
    search: Search
    sentences: Sentences

    def translate(
        self, lines: Iterable[str], buffer_size: int, progress: Callable[[int], object]
    ) -> Iterator[list[Translation]]:
        """Each line's translations, best first."""
        remaining = iter(lines)
        while jobs := [self.steps(line) for line in islice(remaining, buffer_size)]:
            yield from run_jobs(jobs, self.search, progress, merges_repeats=not self.sentences.are_samples)

    def steps(self, line: str) -> Steps[list[Translation]]:
        judge = self.sentences.judge
        if judge.checks and not has_letters(line):
            return [Translation(line, 0.0)] * self.sentences.count
        drafts = yield from self._drafts(without_layout_marks(line) if judge.checks else as_source(line), judge.keep)
        return [draft.finished() for draft in drafts]

    def _drafts(self, text: str, keep: Sequence[regex.Pattern[str]]) -> Steps[list[Draft]]:
        marked = mark(text, keep) if self.sentences.judge.copies else Marked(text)
        if "{" not in text:
            return (yield from self.sentences.translate_parts(self._parts(marked)))
        fields = yield from together([self._with_branches_translated(span, keep) for span in marked.spans])
        drafts = yield from self.sentences.translate_parts(self._parts(Marked(text, tuple(span for span, _ in fields))))
        return [draft.with_doubts_of([branch for _, own in fields for branch in own]) for draft in drafts]

    def _with_branches_translated(
        self, span: Span, keep: Sequence[regex.Pattern[str]]
    ) -> Steps[tuple[Span, list[Draft]]]:
        places = list(branches(span.output)) if span.kind == "field" else []
        found = yield from together(
            [self._drafts(span.output[start:end], [*keep, NUMBER_SIGN]) for start, end in places]
        )
        edits = (Edit(*place, drafts[0].text.text) for place, drafts in zip(places, found, strict=True))
        return replace(span, output=Marked(span.output).edited(edits).text), [drafts[0] for drafts in found]

    def _parts(self, marked: Marked) -> list[Part]:
        """A line's sentences, and the layout around them."""
        judge = self.sentences.judge
        parts: list[Part] = []
        for column in split_columns(marked) if judge.checks else [marked]:
            if isinstance(column, str):
                parts += [column] if column else []
            else:
                tidy = column if column.text.isprintable() and "  " not in column.text else column.rewritten(_one_space)
                parts += with_spaces_apart(
                    split_sentences(tidy, judge.languages.source) if self.sentences.splits else [tidy]
                )
        return parts


def _one_space(text: str) -> str:
    return _SPACES.sub(" ", text)
