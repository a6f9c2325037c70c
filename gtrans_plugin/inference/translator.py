"""Raw text in, raw text out."""

import gzip
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, overload

from ..corpus.tables import read_glossary
from ..documents import Document, choose_format, read_document, require_same_format
from ..errors import InputError, nearest
from ..files import check_outputs, staging_file
from ..options import COUNT
from ..search.limits import limit_terms
from ..store.folder import PathLike, as_path, is_onnx_folder, open_folder
from ..store.settings import Decoding, TextRules
from ..text.casing import read_casing
from ..text.encodings import read_whole
from ..text.glossary import Glossary
from ..text.languages import base_language
from ..text.lexicon import Lexicon
from ..text.lines import require_texts
from .checks import Languages, all_checks
from .drafts import Judge
from .engine import Engine, Searcher
from .lines import Lines
from .memory import Memory, RememberingSentences
from .options import EngineOptions, Outputs, Wording, option_names
from .results import Translation

Progress = Callable[[int], object]
BUFFER_SIZE = 2000  # lines


class TranslatedSegment(NamedTuple):
    """A document's paragraph, message or cell. `reasons` say why a person should review it."""

    place: str
    source: str
    text: str
    reasons: list[str]


class Translator:
    """Translates with a model folder, or with a data folder and a checkpoint or an ensemble of them.

    >>> Translator("model").translate(["Ein Hund läuft."])
    >>> Translator("data", "checkpoints/checkpoint_best.pt", beam=1).translate("Ein Hund läuft.")

    The keywords are the options of `gtrans translate`. One that is None takes the model's own default. A folder from
    `--format onnx` needs neither torch nor fairseq.
    """

    def __init__(self, data: PathLike, path: PathLike | Sequence[PathLike] | None = None, **options: Any) -> None:
        for name in options.keys() - option_names():
            raise InputError(f"Translator has no option {name!r}{nearest(name, option_names())}")
        given = SimpleNamespace(**options)
        outputs, running, wording = Outputs.from_args(given), EngineOptions.from_args(given), Wording.from_args(given)
        keep = wording.patterns()
        folder, search, rules, start = _open(as_path(data), path, options)
        search = outputs.fitted(search, beam_is_given=options.get("beam") is not None)
        if keep and not rules.copy_spans:
            raise InputError("--keep has no use with --no-copy-spans")
        self.engine: Engine = start(search, outputs, running)

        sides = zip((self.engine.source, self.engine.target), self.engine.languages, strict=True)
        languages = Languages(
            *(Lexicon(codec, base_language(code), read_casing(folder, code)) for codec, code in sides)
        )
        judge = Judge(languages, all_checks() if rules.runs_checks else [], keep, rules.copy_spans)
        searcher = Searcher(self.engine, running.batch_size, search.lenpen, running.max_tokens)
        self.runs_checks = rules.runs_checks
        self.memory, self.memory_files = _memory(wording, self.engine.languages)
        sentences = RememberingSentences(
            judge,
            _glossary(wording, self.engine.languages),
            count=outputs.nbest,
            are_samples=outputs.sampling,
            fits=searcher.fits,
            splits=rules.split_sentences,
            may_lengthen=not _is_users_limit(search),
            memory=self.memory,
        )
        self.lines = Lines(searcher, sentences)

    @overload
    def translate(self, text: str) -> str: ...  # type: ignore[overload-overlap]
    @overload
    def translate(self, text: Iterable[str]) -> list[str]: ...
    def translate(self, text: str | Iterable[str]) -> str | list[str]:
        """The translation of a text, or the list of translations of several. A text keeps its line breaks."""
        return self.review(text).text if isinstance(text, str) else [found.text for found in self.review(text)]

    @overload
    def review(self, text: str) -> Translation: ...  # type: ignore[overload-overlap]
    @overload
    def review(self, text: Iterable[str]) -> list[Translation]: ...
    def review(self, text: str | Iterable[str]) -> Translation | list[Translation]:
        """Like `translate`, but each result has its `text`, `score`, `confidence` and `reasons` for doubt."""
        texts = require_texts([text] if isinstance(text, str) else text, "the text")
        results = [found[0] for found in self.lines.translate(texts, BUFFER_SIZE, int)]
        return results[0] if isinstance(text, str) else results

    def stream(
        self, lines: Iterable[str], buffer_size: int = BUFFER_SIZE, progress: Progress | None = None
    ) -> Iterator[str]:
        """One translation for each line, in order, reading `buffer_size` lines ahead to batch them by length.

        `progress` is called with the number of lines that each batch finished.
        """
        return (found[0].text for found in self.stream_nbest(lines, buffer_size, progress))

    def stream_nbest(
        self, lines: Iterable[str], buffer_size: int = BUFFER_SIZE, progress: Progress | None = None
    ) -> Iterator[list[Translation]]:
        """Like `stream`, with each line's `nbest` results, best first."""
        if not COUNT.allows(buffer_size):
            raise InputError(f"--buffer-size must be {COUNT.description}, not {buffer_size!r}")
        given = require_texts(lines.removesuffix("\n").split("\n") if isinstance(lines, str) else lines, "the lines")
        return self.lines.translate(map(_one_line, given), buffer_size, progress or int)

    def translate_file(
        self, source: PathLike, output: PathLike, format: str | None = None, column: str | int | None = None
    ) -> list[TranslatedSegment]:
        """Translates a document into a file of the same `format`, which is otherwise known from its extension.

        `column` is the one to translate in a table. Nothing is written if the document is broken.
        """
        source, output = as_path(source), as_path(output)
        format = choose_format(source, format)
        require_same_format(format, output)
        check_outputs({"the output": output}, [source, *self.memory_files])
        wanted = None if column is None else str(column)
        document = read_document(read_whole(source), format, self.engine.languages, str(source), wanted)
        data, segments = self.translate_document(document)
        with staging_file(output) as staged:
            staged.write_bytes(gzip.compress(data) if output.suffix == ".gz" else data)
        return segments

    def translate_document(
        self, document: Document, buffer_size: int = BUFFER_SIZE, progress: Progress | None = None
    ) -> tuple[bytes, list[TranslatedSegment]]:
        if self.memory:
            document = document.with_approvals(self.memory.approvals(document.messages))
        results = [found[0] for found in self.lines.translate(document.segments, buffer_size, progress or int)]
        data, entries = document.write_with_doubts([result.text for result in results])
        return data, [
            TranslatedSegment(entry.place, entry.text, entry.approved or result.text, result.reasons + entry.reasons)
            for entry, result in zip(entries, results, strict=True)
        ]


def _open(
    data: Path, path: PathLike | Sequence[PathLike] | None, given: Mapping[str, Any]
) -> tuple[Path, Decoding, TextRules, Callable[[Decoding, Outputs, EngineOptions], Engine]]:
    """The folder with the vocabulary, the model's own defaults with the given options, and what starts its engine."""
    if is_onnx_folder(data):
        from .onnx_engine import OnnxEngine

        if path is not None:
            raise InputError(f"--path has no use with {data}, an ONNX export")
        about = open_folder(data)
        search, rules = about.decoding.with_choices(given), about.text.with_given(given)
        return data, search, rules, lambda *options: OnnxEngine(data, about, *options)

    from ..loading.defaults import stored_defaults
    from ..loading.models import locate
    from .torch_engine import TorchEngine

    folder, paths, _ = locate(data, path)
    return folder, *stored_defaults(folder, paths[0], given), lambda *options: TorchEngine(folder, paths, *options)


def _is_users_limit(search: Decoding) -> bool:
    """A translator's derived limit grows with the source, so a fixed one that its folder stores was chosen too."""
    return search.firm_limit or limit_terms(search.max_len_a, search.max_len_b)[0] == 0


def _glossary(wording: Wording, languages: tuple[str, str]) -> Glossary | None:
    if wording.glossary is None:
        return None
    return Glossary(read_glossary(Path(wording.glossary), languages, wording.columns), str(wording.glossary))


def _memory(wording: Wording, languages: tuple[str, str]) -> tuple[Memory | None, tuple[Path, ...]]:
    """The memory, and the files that it is read from."""
    if wording.memory is None:
        return None, ()
    from ..corpus.formats import corpus_files, has_columns, read_as_written, refuse_idle_columns  # they need lxml

    files = corpus_files(str(wording.memory), languages)
    if not wording.glossary:
        refuse_idle_columns(wording.columns, [files])
    memory = Memory(read_as_written(files, languages, wording.columns if has_columns(files) else None))
    if not memory.longest:
        raise InputError(f"--memory {wording.memory} holds no finished translation")
    return memory, files


def _one_line(line: str) -> str:
    """Without its own ending, which the lines of a file have."""
    if "\n" in (line := line.rstrip("\r\n")):
        raise InputError(f"the line {line[:40]!r} holds a line break; `translate` takes texts of several lines")
    return line
