"""Translates texts, HTML and files through the queues, and puts the results into the API's form."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from ..documents import EXTENSIONS, Document, format_of, read_document
from ..errors import InputError
from ..inference.results import Translation
from ..text.identifier import READ_CHARACTERS
from .languages import AUTO, Direction, Guess, name_of
from .models import Models
from .parsing import Remarks, in_own_process, write
from .queues import SHORT, Pause, SharedBatches, Turns, size_of
from .receiving import Upload
from .request import MOST_ALTERNATIVES, FileRequest, TranslationRequest

MOST_PARSERS = 2  # so that a small file need not wait for a large one
MOST_EXPANSION = 10  # of the largest file that may be uploaded, when it is unpacked
_TAG = re.compile(r"</?[A-Za-z]\w*/?>")  # as a segment has them

Result = TypeVar("Result")
Json = dict[str, Any]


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
        self._parsers = asyncio.Semaphore(MOST_PARSERS)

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
        source = None if asked.source.lower() == AUTO else self.languages.source(asked.source, target)

        async def read(language: str) -> Document:
            content, most_bytes = asked.file.content, MOST_EXPANSION * self.max_file_bytes
            return await self._parsed(
                read_document, content, format, (language, target), name, asked.column, most_bytes, False
            )

        about: Json = {}
        document = None
        if source is None:
            document = await _first_that_reads(read, self.languages.sources(target))
            guess = await asyncio.to_thread(self._detect_in_documents, [document], target)
            source, about["detectedLanguage"] = guess.language, guess._asdict()
        if source == target:
            raise InputError(f"{name} is in {name_of(target)} already")
        if document is None or document.languages[0] != source:
            document = await read(source)
        if approvals := await asyncio.to_thread(self.models.approvals, (source, target), document.messages):
            document = await self._parsed(Document.with_approvals, document, approvals)
        found = await self.long.run(partial(self.models.translate, (source, target), 1, document.segments))
        translations = [best for best, *_ in found]
        content, remarks = await self._parsed(write, document, *_to_write(translations))
        about["review"] = _document_review(translations, remarks)
        stem, _, extension = name.rpartition(".")
        extension = "po" if extension.lower() == "pot" else extension  # a filled template is a catalogue
        return Upload(f"{stem}.{target}.{extension}", content), about

    async def detection(self, texts: Sequence[str]) -> list[Json]:
        return [guess._asdict() for guess in await asyncio.to_thread(self.languages.detect, _sample(texts))]

    async def _parsed(self, work: Callable[..., Result], *arguments: Any) -> Result:
        async with self._parsers:
            return await in_own_process(work, *arguments)

    def _translate(self, route: Route, texts: Sequence[str], pause: Pause = int) -> list[list[Answer]]:
        """Each text's translations, best first."""
        translate = partial(self.models.translate, route.direction, route.nbest, pause=pause)
        if route.format == "text":
            return [list(map(_answer, found)) for found in translate(texts)]
        documents, answers = _read_html(texts, route.direction), list[list[Answer]]()
        documents = [one.with_approvals(self.models.approvals(route.direction, one.messages)) for one in documents]
        results = iter(translate([segment for document in documents for segment in document.segments]))
        for document in documents:
            own = list(islice(results, len(document.segments)))
            answers.append([])
            for rank in range(route.nbest):
                choice = [found[min(rank, len(found) - 1)] for found in own]
                content, remarks = write(document, *_to_write(choice))
                answers[-1].append(Answer(content.decode(), _document_review(choice, remarks)))
        return answers

    def _detect_in_texts(self, texts: Sequence[str], format: str, target: str) -> Guess:
        if format == "html":
            return self._detect_in_documents(_read_html(texts, ("", target)), target)
        return self.languages.detect_source(_sample(texts), target)

    def _detect_in_documents(self, documents: Sequence[Document], target: str) -> Guess:
        """Only their prose counts."""
        segments = [segment for document in documents for segment in document.segments]
        return self.languages.detect_source(_TAG.sub("", _sample(segments)), target)


async def _first_that_reads(read: Callable[[str], Awaitable[Document]], sources: Sequence[str]) -> Document:
    """A file that names its language can be read only with that as the source."""
    for source in sources[:-1]:
        with suppress(InputError):
            return await read(source)
    return await read(sources[-1])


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


def _to_write(translations: Sequence[Translation]) -> tuple[list[str], set[int]]:
    return [one.text for one in translations], {at for at, one in enumerate(translations) if one.reasons}


def _document_review(translations: Sequence[Translation], remarks: Remarks) -> Json:
    doubts: list[Json] = [
        {
            "text": _TAG.sub("", entry.approved or translations[at].text),
            "place": entry.place,
            "reasons": translations[at].reasons + entry.reasons,
        }
        for at, entry in remarks.items()
    ]
    return {
        "confidence": round(min((one.confidence for one in translations), default=1.0), 3),
        "reasons": list(dict.fromkeys(reason for doubt in doubts for reason in doubt["reasons"])),
        "doubts": doubts,
    }
