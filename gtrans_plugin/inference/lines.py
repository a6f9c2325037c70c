"""From lines of raw text to their translations, around any search. It needs no torch."""

import heapq
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from ..text.sentences import split_sentences
from ..text.words import as_source, is_unspaced
from .sentences import Copier, Sentence, Translation

logger = logging.getLogger(__name__)

Source = tuple[int, str]  # a line's number, and the text of one of its sentences
Search = Callable[[Sequence[Source]], Iterator[dict[int, list[Translation]]]]  # each batch's results, by place


@dataclass
class Lines:
    """`splits` is None where the caller has not chosen: lines then stay whole, with one warning for paragraphs."""

    search: Search
    copier: Copier
    language: str | None
    splits: bool | None
    count: int  # translations of each line
    are_samples: bool

    def translate(
        self, lines: Iterable[str], buffer_size: int, progress: Callable[[int], object]
    ) -> Iterator[list[Translation]]:
        numbered = enumerate(lines, start=1)
        while buffer := {
            number: self._split(as_source(line), number) for number, line in islice(numbered, buffer_size)
        }:
            parts = {
                number: [Sentence(text.rstrip(), self.copier) for text in texts] for number, texts in buffer.items()
            }
            self._translate_sentences([(number, one) for number, line in parts.items() for one in line], progress)
            self._report_guesses(parts)
            yield from (self._join(buffer[number], line) for number, line in parts.items())

    def _split(self, line: str, number: int) -> list[str]:
        if self.splits is False:
            return [line]
        sentences = split_sentences(line, self.language)
        if self.splits or len(sentences) == 1:
            return sentences
        logger.warning(
            "line %d seems to hold %d sentences, and a model may translate only the first; --split-sentences splits "
            "such lines, and --no-split-sentences silences this",
            *(number, len(sentences)),
        )
        self.splits = False
        return [line]

    def _translate_sentences(self, sentences: list[tuple[int, Sentence]], progress: Callable[[int], object]) -> None:
        unfinished = Counter(number for number, _ in sentences)

        def accept(results: Iterable[tuple[tuple[int, Sentence], list[Translation]]]) -> None:
            finished = 0
            for (number, sentence), found in results:
                sentence.accept(found)
                unfinished[number] -= sentence.translations is not None
                finished += unfinished[number] == 0
            progress(finished)

        while sentences:
            sources = [(number, sentence.source) for number, sentence in sentences]
            read = [place for place, (_, text) in enumerate(sources) if text]
            nothing = [Translation("", 0.0)] * self.count
            accept((sentences[place], nothing) for place, (_, text) in enumerate(sources) if not text)
            for batch in self.search([sources[place] for place in read]):
                accept((sentences[read[place]], found) for place, found in batch.items())
            sentences = [(number, one) for number, one in sentences if one.translations is None]

    def _report_guesses(self, parts: dict[int, list[Sentence]]) -> None:
        guesses = {number: count for number, line in parts.items() if (count := sum(s.guessed_places for s in line))}
        if guesses:
            logger.warning(
                "%d copied spans or terms were placed by their position in the source, the first in line %d%s",
                *(sum(guesses.values()), min(guesses)),
                ""
                if self.copier.has_placeholders
                else "; `gtrans prepare --placeholders` teaches a model where they go",
            )

    def _join(self, texts: list[str], sentences: list[Sentence]) -> list[Translation]:
        """A line's score is the mean of its sentences'. Its best translations are the best combinations of theirs."""
        first, *others = (sentence.translations or [] for sentence in sentences)
        if not others:
            return first
        paths = [(one.score, (one.text, None)) for one in first]  # a total, and the texts as a list linked backwards
        for found in others:
            pairs = zip(paths, found, strict=False) if self.are_samples else ((a, b) for a in paths for b in found)
            longer = ((total + one.score, (one.text, earlier)) for (total, earlier), one in pairs)
            paths = heapq.nlargest(self.count, longer, key=lambda path: path[0])  # type: ignore[arg-type]
        return [Translation(_paragraph(texts, _unlinked(path)), total / len(texts)) for total, path in paths]


def _unlinked(path: tuple | None) -> list[str]:
    texts = []
    while path:
        text, path = path
        texts.append(text)
    return texts[::-1]


def _paragraph(sources: list[str], translations: list[str]) -> str:
    """A space parts two sentences, but not in a script without spaces, or after a tag that had none."""
    parts = []
    for source, translation in zip(sources, translations, strict=True):
        touches = source.endswith(">") or is_unspaced(translation[-1:])
        parts.append(translation if touches or not translation else f"{translation} ")
    return "".join(parts).rstrip()
