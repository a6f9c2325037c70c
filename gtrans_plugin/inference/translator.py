"""Raw text in, raw text out."""

import logging
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, overload

import numpy as np
import torch
from fairseq import utils
from torch import Tensor

from ..checkpoints.folder import Decoding, PathLike, with_given
from ..checkpoints.load import load_codecs, load_models, locate
from ..errors import InputError
from ..nn.linear import Int8Linear, frozen
from ..search.limits import DEFAULT_LIMIT, length_limit
from ..text.lines import tidy

logger = logging.getLogger(__name__)

BATCH_TOKENS = 4096  # bounds the memory of a batch of long lines


class Translator:
    """Translates with a model folder, or with a data folder and a checkpoint or an ensemble of them.

    >>> Translator("model").translate(["Ein Hund läuft."])
    >>> Translator("data", "checkpoints/checkpoint_best.pt", beam=1).translate("Ein Hund läuft.")

    A search option that is None takes the model folder's default, or else that of `Decoding`.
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
    ) -> None:
        data, paths, description = locate(data, path)
        given = Decoding(beam, lenpen, max_len_a, max_len_b, no_repeat_ngram_size)  # type: ignore[arg-type]
        search = with_given(description.decoding if description else Decoding(), vars(given))
        for flag, value in {"--beam": search.beam, "--batch-size": batch_size, "--max-len-b": search.max_len_b}.items():
            if value is not None and value < 1:
                raise InputError(f"{flag} must be at least 1, not {value}")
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
        options = Namespace(beam=search.beam, lenpen=search.lenpen, no_repeat_ngram_size=search.no_repeat_ngram_size)
        self.generator = self.task.build_generator(self.models, options)
        if (search.max_len_a, search.max_len_b) != (None, None):
            self.generator.max_len_a = search.max_len_a or DEFAULT_LIMIT[0]
            self.generator.max_len_b = search.max_len_b or DEFAULT_LIMIT[1]

        self.source, self.target = load_codecs(data, config, self.task)
        self.subwords = getattr(self.source.tokenizer, "processor", None)  # SentencePiece's own object
        tag = bool(getattr(config.task, "encoder_langtok", None))
        self.max_source_length = int(min(model.encoder.max_positions() for model in self.models)) - tag

    @overload
    def translate(self, text: str) -> str: ...  # type: ignore[overload-overlap]
    @overload
    def translate(self, text: Iterable[str]) -> list[str]: ...
    def translate(self, text: str | Iterable[str]) -> str | list[str]:
        """The translation of a sentence, or the list of translations of several."""
        return next(self.stream([text])) if isinstance(text, str) else list(self.stream(text))

    def stream(
        self, lines: Iterable[str], buffer_size: int = 2000, progress: Callable[[int], object] | None = None
    ) -> Iterator[str]:
        """One translation for each line, in order, reading `buffer_size` lines ahead to batch them by length.

        `progress` is called with the number of lines that each batch finished.
        """
        numbered = enumerate(lines, start=1)
        while buffer := [(number, self._encode(line, number)) for number, line in islice(numbered, buffer_size)]:
            sources = {number: ids for number, ids in buffer if len(ids) > 1}  # an empty line stays empty
            if progress:
                progress(len(buffer) - len(sources))
            translations: dict[int, str] = {}
            for batch in self._translate_batches(sources):
                translations |= batch
                if progress:
                    progress(len(batch))
            yield from (translations.get(number, "") for number, _ in buffer)

    def _encode(self, line: str, number: int) -> Tensor:
        *ids, eos = self.source.encode([tidy(line)])[0]
        limit = self.max_source_length - 1
        if len(ids) > limit:
            logger.warning("line %d has %d subwords; only the first %d are translated", number, len(ids), limit)
        return torch.tensor([*ids[:limit], eos])

    def _translate_batches(self, sources: dict[int, Tensor]) -> Iterator[dict[int, str]]:
        """Each batch's translations, by line number."""
        if not sources:
            return
        numbers, lengths = list(sources), np.array([len(ids) for ids in sources.values()])
        dataset = self.task.build_dataset_for_inference(list(sources.values()), lengths)
        max_tokens = max(BATCH_TOKENS, int(lengths.max()))
        cut = []
        for indices in dataset.batch_by_size(lengths.argsort(kind="stable"), max_tokens, self.batch_size):
            batch = dataset.collater([dataset[index] for index in indices])
            limit = length_limit(self.generator, batch["net_input"]["src_tokens"])
            on_device = utils.apply_to_sample(lambda tensor: tensor.to(self.device), batch)
            results = self.task.inference_step(self.generator, self.models, on_device)
            best = {
                numbers[index]: hypotheses[0]["tokens"]
                for index, hypotheses in zip(batch["id"].tolist(), results, strict=True)
            }
            cut += [number for number, tokens in best.items() if len(tokens) > limit]
            yield {number: self.target.decode(tokens.tolist()) for number, tokens in best.items()}
        if cut:
            logger.warning(
                "%d translations reached the length limit, the first at line %d; --max-len-b raises it",
                len(cut),
                min(cut),
            )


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
