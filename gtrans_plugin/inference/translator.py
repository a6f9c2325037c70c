"""Raw text in, raw text out."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any, overload

from ..corpus.tables import read_glossary
from ..errors import InputError
from ..store.folder import PathLike, as_path, is_onnx_folder, open_folder
from ..store.settings import Decoding, TextRules
from ..text.glossary import Glossary
from ..text.languages import base_language
from ..text.lines import require_texts
from .engine import Engine
from .lines import Lines, Source
from .options import Outputs, Running, checked, require_counts
from .sentences import Copier, Translation

logger = logging.getLogger(__name__)


class Translator:
    """Translates with a model folder, or with a data folder and a checkpoint or an ensemble of them.

    >>> Translator("model").translate(["Ein Hund läuft."])
    >>> Translator("data", "checkpoints/checkpoint_best.pt", beam=1).translate("Ein Hund läuft.")

    A search option that is None takes the model folder's default, or else that of `Decoding`. The options are
    those of `gtrans translate`. A folder from `--format onnx` needs neither torch nor fairseq.
    """

    def __init__(
        self,
        data: PathLike,
        path: PathLike | Sequence[PathLike] | None = None,
        *,
        beam: int | None = None,
        lenpen: float | None = None,
        max_len_a: float | None = None,
        max_len_b: int | None = None,
        no_repeat_ngram_size: int | None = None,
        batch_size: int = 64,
        cpu: bool = False,
        fp16: bool = False,
        int8: bool = False,
        model_overrides: Mapping[str, Any] | None = None,
        source_lang: str | None = None,
        target_lang: str | None = None,
        ema: bool = False,
        split_sentences: bool | None = None,
        copy_spans: bool | None = None,
        glossary: PathLike | None = None,
        columns: str | None = None,
        bpe_codes: PathLike | None = None,
        nbest: int = 1,
        sampling: bool = False,
        sampling_topk: int | None = None,
        sampling_topp: float | None = None,
        temperature: float = 1.0,
        seed: int | None = None,
        early_stop: bool = False,
        shortlist: PathLike | None = None,
    ) -> None:
        self.outputs = Outputs(nbest, sampling, sampling_topk, sampling_topp, temperature, seed)
        running = Running(
            source_lang, target_lang, cpu, fp16, int8, ema, model_overrides, bpe_codes, early_stop, shortlist
        )
        require_counts({"--batch-size": batch_size})
        if columns and not glossary:
            raise InputError("--columns has no use without --glossary")
        self.batch_size = batch_size

        if is_onnx_folder(folder := as_path(data)):
            from .onnx_engine import OnnxEngine

            if path is not None:
                raise InputError(f"--path has no use with {folder}, an ONNX export")
            description: Any = open_folder(folder)
            start: Callable[..., Engine] = partial(OnnxEngine, folder, description)
        else:
            from ..loading.models import locate
            from .torch_engine import TorchEngine

            folder, paths, description = locate(folder, path)
            start = partial(TorchEngine, folder, paths)
        given = dict(zip(vars(Decoding()), (beam, lenpen, max_len_a, max_len_b, no_repeat_ngram_size), strict=True))
        search = (description.decoding if description else Decoding()).with_given(given)
        self.engine = engine = start(checked(search, self.outputs, beam is not None), self.outputs, running)
        self.subwords = getattr(engine.source.tokenizer, "processor", None)  # SentencePiece's own object

        rules = description.text if description else TextRules()
        rules = rules.with_given({"split_sentences": split_sentences, "copy_spans": copy_spans})
        terms = (
            Glossary(read_glossary(as_path(glossary), engine.languages, columns), str(glossary)) if glossary else None
        )
        copier = Copier(engine.source, engine.target, rules.copy_spans, terms)
        language = base_language(engine.languages[0])
        self._lines = Lines(self._search, copier, language, rules.split_sentences, nbest, sampling)

    def __getattr__(self, name: str) -> Any:
        """The engine's `source` and `target` codecs, and under torch its `models`, `task` and `generator`."""
        if "engine" not in vars(self):
            raise AttributeError(name)
        return getattr(self.engine, name)

    def __setattr__(self, name: str, value: Any) -> None:
        is_the_engines = name not in vars(self) and hasattr(vars(self).get("engine"), name)
        object.__setattr__(self.engine if is_the_engines else self, name, value)

    @overload
    def translate(self, text: str) -> str: ...  # type: ignore[overload-overlap]
    @overload
    def translate(self, text: Iterable[str]) -> list[str]: ...
    def translate(self, text: str | Iterable[str]) -> str | list[str]:
        """The translation of a text, or the list of translations of several. A text keeps its line breaks."""
        texts = [lines_of(one) for one in require_texts([text] if isinstance(text, str) else text, "the text")]
        found = self.stream(line for lines in texts for line in lines)
        translations = ["\n".join(islice(found, len(lines))) for lines in texts]
        return translations[0] if isinstance(text, str) else translations

    def stream(
        self, lines: Iterable[str], buffer_size: int = 2000, progress: Callable[[int], object] | None = None
    ) -> Iterator[str]:
        """One translation for each line, in order, reading `buffer_size` lines ahead to batch them by length.

        `progress` is called with the number of lines that each batch finished.
        """
        return (found[0].text for found in self.stream_nbest(lines, buffer_size, progress))

    def stream_nbest(
        self, lines: Iterable[str], buffer_size: int = 2000, progress: Callable[[int], object] | None = None
    ) -> Iterator[list[Translation]]:
        """Like `stream`, with each line's `nbest` translations and their scores, best first."""
        require_counts({"--buffer-size": buffer_size or 0})
        given = require_texts(lines_of(lines) if isinstance(lines, str) else lines, "the lines")
        return self._lines.translate(map(_one_line, given), buffer_size, progress or int)

    def _encode(self, sources: Sequence[Source]) -> Iterator[list[int]]:
        limit = self.engine.max_source_length - 1
        for (number, _), (*ids, eos) in zip(
            sources, self.engine.source.encode([text for _, text in sources]), strict=True
        ):
            if len(ids) > limit:
                logger.warning("line %d has %d subwords; only the first %d are translated", number, len(ids), limit)
            yield [*ids[:limit], eos]

    def _search(self, sources: Sequence[Source]) -> Iterator[dict[int, list[Translation]]]:
        """Each batch's translations, by the place of their source."""
        if not sources:
            return
        cut, decode = [], self.engine.target.decode
        for batch in self.engine.search(list(self._encode(sources)), self.batch_size):
            cut += [sources[place][0] for place, found in batch.items() if found.is_cut]
            yield {
                place: [Translation(decode(tokens), score) for tokens, score in found.translations]
                for place, found in batch.items()
            }
        if cut:
            logger.warning(
                "%d translations reached the length limit, the first at line %d; --max-len-b raises it",
                len(cut),
                min(cut),
            )


def lines_of(text: str) -> list[str]:
    """The last line's own ending, as a file's lines have, starts no other."""
    return text.removesuffix("\n").split("\n")


def _one_line(line: str) -> str:
    if "\n" in line.rstrip():
        raise InputError(f"the line {line[:40]!r} holds a line break; `translate` takes texts of several lines")
    return line
