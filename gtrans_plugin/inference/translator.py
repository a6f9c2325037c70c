"""Raw text in, raw text out."""

import logging
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Any, overload

import numpy as np
import torch
from fairseq import utils
from torch import Tensor

from ..checkpoints.folder import Decoding, PathLike, TextRules, with_given
from ..checkpoints.load import load_codecs, load_models, locate
from ..corpus.tables import read_table
from ..errors import InputError
from ..nn.linear import Int8Linear, frozen
from ..search.limits import DEFAULT_LIMIT, length_limit
from ..text.glossary import Glossary
from ..text.languages import base_language
from .lines import Lines, Source
from .options import Outputs, generator_options, require_counts
from .sentences import Copier, Translation

logger = logging.getLogger(__name__)

BATCH_TOKENS = 4096  # bounds the memory of a batch of long lines


class Translator:
    """Translates with a model folder, or with a data folder and a checkpoint or an ensemble of them.

    >>> Translator("model").translate(["Ein Hund läuft."])
    >>> Translator("data", "checkpoints/checkpoint_best.pt", beam=1).translate("Ein Hund läuft.")

    A search option that is None takes the model folder's default, or else that of `Decoding`. The options are
    those of `gtrans translate`.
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
    ) -> None:
        data, paths, description = locate(data, path)
        given = Decoding(beam, lenpen, max_len_a, max_len_b, no_repeat_ngram_size)  # type: ignore[arg-type]
        search = with_given(description.decoding if description else Decoding(), vars(given))
        self.outputs = Outputs(nbest, sampling, sampling_topk, sampling_topp, temperature, seed)
        require_counts({"--batch-size": batch_size})
        if columns and not glossary:
            raise InputError("--columns has no use without --glossary")
        if int8 and fp16:
            raise InputError("--int8 and --fp16 exclude each other")
        self.batch_size = batch_size
        self.device = torch.device("cuda" if torch.cuda.is_available() and not (cpu or int8) else "cpu")

        overrides = {**(model_overrides or {}), **({"use_ema": True} if ema else {})}
        self.models, config, self.task = load_models(data, paths, overrides, (source_lang, target_lang))
        if config.task._name == "bart_denoising":
            raise InputError(f"{paths[0]} is only pretrained, so it does not translate")
        for model, source in zip(self.models, paths, strict=True):
            _check_model(model, source, model_overrides or {}, int8)
            model.to(self.device, torch.float16 if fp16 else torch.float32).make_generation_fast_()
        if int8:
            self.models = [frozen(model, Int8Linear) for model in self.models]
        options = generator_options(search, self.outputs, beam is not None, len(self.task.target_dictionary) - 2)
        self.generator = self.task.build_generator(self.models, options)
        if (search.max_len_a, search.max_len_b) != (None, None):
            self.generator.max_len_a = search.max_len_a or DEFAULT_LIMIT[0]
            self.generator.max_len_b = search.max_len_b or DEFAULT_LIMIT[1]

        self.source, self.target = load_codecs(data, config, self.task, bpe_codes)
        self.subwords = getattr(self.source.tokenizer, "processor", None)  # SentencePiece's own object
        tag = bool(getattr(config.task, "encoder_langtok", None))
        self.max_source_length = int(min(model.encoder.max_positions() for model in self.models)) - tag

        languages = (config.task.source_lang, config.task.target_lang)
        rules = description.text if description else TextRules(split_sentences=None)  # type: ignore[arg-type]
        rules = with_given(rules, {"split_sentences": split_sentences, "copy_spans": copy_spans})
        terms = Glossary(read_table(Path(glossary), languages, columns), str(glossary)) if glossary else None
        copier = Copier(self.source, self.target, rules.copy_spans, terms)
        self._lines = Lines(self._search, copier, base_language(languages[0]), rules.split_sentences, nbest, sampling)
        self._seeds = random.Random(1 if seed is None else seed)

    @overload
    def translate(self, text: str) -> str: ...  # type: ignore[overload-overlap]
    @overload
    def translate(self, text: Iterable[str]) -> list[str]: ...
    def translate(self, text: str | Iterable[str]) -> str | list[str]:
        """The translation of a line, or the list of translations of several."""
        return next(self.stream([text])) if isinstance(text, str) else list(self.stream(text))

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
        require_counts({"--buffer-size": buffer_size})
        return self._lines.translate([lines] if isinstance(lines, str) else lines, buffer_size, progress or int)

    def _encode(self, text: str, number: int) -> Tensor:
        *ids, eos = self.source.encode([text])[0]
        limit = self.max_source_length - 1
        if len(ids) > limit:
            logger.warning("line %d has %d subwords; only the first %d are translated", number, len(ids), limit)
        return torch.tensor([*ids[:limit], eos])

    def _search(self, sources: Sequence[Source]) -> Iterator[dict[int, list[Translation]]]:
        """Each batch's translations, by the place of their source."""
        if not sources:
            return
        ids = [self._encode(text, number) for number, text in sources]
        lengths = np.array([len(one) for one in ids])
        dataset = self.task.build_dataset_for_inference(ids, lengths)
        max_tokens = max(BATCH_TOKENS, int(lengths.max()))
        cut = []
        for indices in dataset.batch_by_size(lengths.argsort(kind="stable"), max_tokens, self.batch_size):
            batch = dataset.collater([dataset[index] for index in indices])
            limit = length_limit(self.generator, batch["net_input"]["src_tokens"])
            results = dict(zip(batch["id"].tolist(), self._generate(batch), strict=True))
            cut += [sources[place][0] for place, found in results.items() if len(found[0][0]) > limit]
            yield {
                place: [Translation(self.target.decode(tokens), score) for tokens, score in found]
                for place, found in results.items()
            }
        if cut:
            logger.warning(
                "%d translations reached the length limit, the first at line %d; --max-len-b raises it",
                len(cut),
                min(cut),
            )

    def _generate(self, batch: dict[str, Any]) -> list[list[tuple[list[int], float]]]:
        """Each sentence's best tokens and scores, fetched from the device together."""
        on_device = utils.apply_to_sample(lambda tensor: tensor.to(self.device), batch)
        # Samples follow from the seed alone, and the caller's own random numbers are left as they were.
        with utils.set_torch_seed(self._seeds.getrandbits(63)) if self.outputs.sampling else nullcontext():
            results = self.task.inference_step(self.generator, self.models, on_device)
        best = [found[: self.outputs.nbest] for found in results]
        tokens = iter(torch.cat([one["tokens"] for found in best for one in found]).tolist())
        scores = iter(torch.stack([one["score"] for found in best for one in found]).tolist())
        return [[(list(islice(tokens, len(one["tokens"]))), next(scores)) for one in found] for found in best]


def _check_model(model: Any, path: Path, overrides: Mapping[str, Any], int8: bool) -> None:
    if not hasattr(model, "encoder"):
        raise InputError(f"{path} is a language model, which does not translate")
    if not hasattr(model, "config_class"):
        if int8:
            raise InputError(f"--int8 needs one of this package's architectures, which {path} is not")
        return
    for name in overrides:
        if not hasattr(model.config, name) and name != "use_ema":
            raise InputError(f"--model-overrides: the model in {path} has no setting {name!r}")
