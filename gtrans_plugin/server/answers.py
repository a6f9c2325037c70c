"""Translates texts, HTML and files through the queues, and puts the results into the API's form."""

import asyncio
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from ..documents import EXTENSIONS, Document, format_of, read_document
from ..errors import InputError
from ..inference.results import Translation
from ..text.identifier import READ_CHARACTERS
from .languages import AUTO, Direction, Guess, name_of
from .models import Models
from .queues import SHORT, Pause, SharedBatches, Turns, size_of
from .receiving import Upload
from .request import MOST_ALTERNATIVES, FileRequest, TranslationRequest

MOST_EXPANSION = 10  # of the largest file that may be uploaded, when it is unpacked
_TAG = re.compile(r"</?[A-Za-z]\w*/?>")  # as a segment has them

Json = dict[str, Any]
Reader = Callable[[Direction], list[Document]]


class Route(NamedTuple):
    """Requests with the same route can share a batch."""

    direction: Direction
    nbest: int  # translations of each text
    format: str


class Answer(NamedTuple):
    text: str
    review: Json


class Answers:
    def __init__(self, models: Models, max_queue: int, max_file_bytes: int) -> None:
        self.models, self.languages, self.max_file_bytes = models, models.languages, max_file_bytes
        self.short, self.long = SharedBatches(self._translate, max_queue), Turns(max_queue)

    async def to_texts(self, asked: TranslationRequest) -> Json:
        texts, target = asked.texts, self.languages.target(asked.target)
        is_short, guess = size_of(texts) <= SHORT, None
        if asked.source.lower() != AUTO:
            source = self.languages.source(asked.source, target)
        else:
            detect = partial(self._detect_in_texts, texts, asked.format, target)
            is_quick = is_short or asked.format == "text"
            guess = await (asyncio.to_thread(detect) if is_quick else self.long.run(lambda _: detect()))
            source = guess.language

        route = Route((source, target), 1 + min(asked.alternatives, MOST_ALTERNATIVES), asked.format)
        if source == target:
            found = [[_answer(Translation(text, 0.0))] for text in texts]
        elif is_short:
            found = await self.short.translate(route, texts)
        else:
            found = await self.long.run(partial(self._translate, route, texts))

        columns: dict[str, list[Any]] = {"translatedText": [best.text for best, *_ in found]}
        if guess:
            columns["detectedLanguage"] = [guess._asdict()] * len(found)
        columns["review"] = [best.review for best, *_ in found]
        if asked.alternatives:
            others = [_distinct(ranked)[1:] for ranked in found]
            columns["alternatives"] = [[one.text for one in own] for own in others]
            for review, own in zip(columns["review"], others, strict=True):
                review["alternatives"] = [one.review for one in own]
        return {name: column[0] if isinstance(asked.q, str) else column for name, column in columns.items()}

    async def to_file(self, asked: FileRequest) -> tuple[Upload, Json]:
        """The translated file, and what the answer says about it."""
        name, target = asked.name, self.languages.target(asked.target)
        if (format := format_of(name)) is None or name.lower().endswith(".gz"):
            raise InputError(f"file format not supported; the name must end in one of {', '.join(EXTENSIONS)}")
        given = None if asked.source.lower() == AUTO else self.languages.source(asked.source, target)

        def read(direction: Direction) -> list[Document]:
            most_bytes = MOST_EXPANSION * self.max_file_bytes
            return [read_document(asked.file.content, format, direction, name, asked.column, most_bytes)]

        def work(pause: Pause) -> tuple[Upload, Json]:
            about: Json = {}
            if (source := given) is None:
                guess = self._detect_in_documents(read, target)
                source, about["detectedLanguage"] = guess.language, guess._asdict()
            if source == target:
                raise InputError(f"{name} is in {name_of(target)} already")
            (document,) = read((source, target))
            found = self.models.translate((source, target), 1, document.segments, pause)
            content, about["review"] = _written(document, [best for best, *_ in found])
            stem, _, extension = name.rpartition(".")
            return Upload(f"{stem}.{target}.{extension}", content), about

        return await self.long.run(work)

    async def detection(self, texts: Sequence[str]) -> list[Json]:
        return [guess._asdict() for guess in await asyncio.to_thread(self.languages.detect, _sample(texts))]

    def _translate(self, route: Route, texts: Sequence[str], pause: Pause = int) -> list[list[Answer]]:
        """Each text's translations, best first."""
        translate = partial(self.models.translate, route.direction, route.nbest, pause=pause)
        if route.format == "text":
            return [list(map(_answer, found)) for found in translate(texts)]
        documents, answers = _read_html(texts, route.direction), []
        results = iter(translate([segment for document in documents for segment in document.segments]))
        for document in documents:
            own = list(islice(results, len(document.segments)))
            choices = ([found[min(rank, len(found) - 1)] for found in own] for rank in range(route.nbest))
            written = (_written(document, choice) for choice in choices)
            answers.append([Answer(content.decode(), review) for content, review in written])
        return answers

    def _detect_in_texts(self, texts: Sequence[str], format: str, target: str) -> Guess:
        if format == "html":
            return self._detect_in_documents(partial(_read_html, texts), target)
        return self.languages.detect_source(_sample(texts), target)

    def _detect_in_documents(self, read: Reader, target: str) -> Guess:
        """Only their prose counts. A file that names its language can be read only with that as the source."""
        errors = []
        for source in self.languages.sources(target):
            try:
                segments = [segment for document in read((source, target)) for segment in document.segments]
            except InputError as error:
                errors.append(error)
            else:
                return self.languages.detect_source(_TAG.sub("", _sample(segments)), target)
        raise errors[0]


def _read_html(texts: Sequence[str], direction: Direction) -> list[Document]:
    return [read_document(text, "html", direction, "q") for text in texts]


def _sample(texts: Sequence[str]) -> str:
    """The longest texts say most about the language."""
    longest = sorted(texts, key=len, reverse=True)[:READ_CHARACTERS]
    return " ".join(text.strip()[:READ_CHARACTERS] for text in longest)


def _distinct(ranked: Sequence[Answer]) -> list[Answer]:
    return [one for place, one in enumerate(ranked) if all(one.text != other.text for other in ranked[:place])]


def _answer(translation: Translation) -> Answer:
    doubts = [{"text": translation.text[doubt.start : doubt.end], **doubt._asdict()} for doubt in translation.doubts]
    review = {"confidence": round(translation.confidence, 3), "reasons": translation.reasons, "doubts": doubts}
    return Answer(translation.text, review)


def _written(document: Document, translations: Sequence[Translation]) -> tuple[bytes, Json]:
    """The translated document, and its review."""
    content, entries = document.write_with_doubts([one.text for one in translations])
    doubts: list[Json] = [
        {"text": _TAG.sub("", one.text), "place": entry.place, "reasons": [*one.reasons, *entry.reasons]}
        for one, entry in zip(translations, entries, strict=True)
        if one.reasons or entry.reasons
    ]
    return content, {
        "confidence": round(min((one.confidence for one in translations), default=1.0), 3),
        "reasons": list(dict.fromkeys(reason for doubt in doubts for reason in doubt["reasons"])),
        "doubts": doubts,
    }
