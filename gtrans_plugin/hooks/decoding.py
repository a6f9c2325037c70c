"""`fairseq-generate` and `fairseq-interactive` give one whole output for each line, or say why not."""

import logging
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fairseq import checkpoint_utils
from fairseq.data import Dictionary, LanguagePairDataset
from fairseq.dataclass.utils import convert_namespace_to_omegaconf, omegaconf_no_object_check
from fairseq.sequence_generator import SequenceGenerator
from fairseq.tasks.translation_multi_simple_epoch import TranslationMultiSimpleEpochTask
from omegaconf import open_dict
from torch import Tensor

from ..compat.patching import wrap
from ..errors import InputError
from ..models.generator import faster_generator
from ..options import flag_name
from ..search.limits import DEFAULT_LIMIT, length_limit, limit_terms
from ..store.folder import is_model_folder
from ..tasks.raw_text import NAME, raw_text_settings
from .command_line import flags_given
from .defaults import overrides_of
from .scoring import TrueScorer
from .vocabulary import TRANSLATION_TASKS

logger = logging.getLogger(__name__)

NEED_WHOLE_LINES = ("score_reference", "prefix_size", "constraints", "print_alignment")
SENTENCE_ENDS = tuple(".!?\u3002\uff01\uff1f")

Hypothesis = dict[str, Tensor]

_running: ContextVar["Guard | None"] = ContextVar("the guard of the running command", default=None)


def guard_generate(main: Any, cfg: Any, *args: Any) -> Any:
    cfg.generation.sacrebleu = True  # it only silences the warning that the score is of subwords
    return Guard(cfg, is_interactive=False).run(main, *args)


def guard_interactive(main: Any, cfg: Any) -> Any:
    """A model folder reads and writes raw text with its own tokenisers, unless `--bpe` names another."""
    cfg = convert_namespace_to_omegaconf(cfg) if isinstance(cfg, Namespace) else cfg
    data = str(getattr(cfg.task, "data", None))
    if (cfg.bpe is None and is_model_folder(Path(data))) or getattr(cfg.bpe, "_name", None) == NAME:
        with open_dict(cfg), omegaconf_no_object_check():
            cfg.bpe = raw_text_settings(data, cfg.task)
    return Guard(cfg, is_interactive=True).run(main)


def watch(task: Any) -> None:
    """Shows the running command's guard the task that its models were loaded for."""
    guard = _running.get()
    if guard and guard.task is None:
        guard.watch(task)


def build_scorer(stock: Any, *args: Any) -> Any:
    guard = _running.get()
    if guard is None or not isinstance(guard.task, TRANSLATION_TASKS):
        return stock(*args)
    guard.scorer = TrueScorer(stock, guard.cfg, guard.task, guard.given)
    return guard.scorer


def build_generator(stock: Any, *args: Any, **kwargs: Any) -> Any:
    """Our search takes the place of fairseq's where it can, and a length limit that nobody chose follows the source."""
    generator, guard = faster_generator(stock(*args, **kwargs)), _running.get()
    is_open = isinstance(generator, SequenceGenerator) and generator.max_len_a == DEFAULT_LIMIT[0]
    if is_open and not (guard and "max_len_a" in guard.given):
        generator.max_len_a, _ = limit_terms(None, generator.max_len_b)
    return generator


class Guard:
    """Watches the task of one decoding command."""

    def __init__(self, cfg: Any, is_interactive: bool) -> None:
        self.cfg, self.is_interactive, self.given = cfg, is_interactive, flags_given.get()
        self.task: Any = None
        self.scorer: TrueScorer | None = None
        self.longest_source = sys.maxsize
        self.lines_read = self.cut_outputs = 0

    def run(self, main: Any, *args: Any) -> Any:
        before = _running.set(self)
        try:
            result = main(self.cfg, *args)
        finally:
            _running.reset(before)
        if self.cut_outputs:
            logger.warning("%d translations reached the length limit; --max-len-b raises it", self.cut_outputs)
        return result

    def watch(self, task: Any) -> None:
        self.task = task
        if self.is_interactive and self.cfg.generation.lm_path:
            wrap(task, "build_generator", self.add_language_model)
        if isinstance(task, TRANSLATION_TASKS):
            wrap(task, "get_batch_iterator", self.make_batches)
            wrap(task, "inference_step", self.translate)
        if isinstance(task, TranslationMultiSimpleEpochTask):
            wrap(task, "build_generator", self.hide_tags)

    def hide_tags(self, build: Any, *args: Any, **kwargs: Any) -> Any:
        """fairseq prints each language tag but the one that it forces, and never reads `--keep-inference-langtok`."""
        generator, dictionary = build(*args, **kwargs), self.task.target_dictionary
        hidden = set() if self.task.args.keep_inference_langtok else self.language_tags(dictionary)
        generator.symbols_to_strip_from_output = {dictionary.eos(), *hidden}
        return generator

    def add_language_model(self, build: Any, models: Sequence[Any], settings: Any) -> Any:
        """`fairseq-interactive` has `--lm-path`, but never reads it."""
        overrides = overrides_of(self.cfg.common_eval) | {"data": self.cfg.task.data}
        (model,), _ = checkpoint_utils.load_model_ensemble([settings.lm_path], overrides)
        model.to(next(models[0].parameters())).prepare_for_inference_(self.cfg)
        return build(models, settings, extra_gen_cls_kwargs={"lm_model": model, "lm_weight": settings.lm_weight})

    def make_batches(self, get_batches: Any, dataset: Any, **options: Any) -> Any:
        """fairseq stops at a pair beyond the model's limit or `--max-tokens`. It now gets a batch of its own."""
        first_line, self.lines_read = self.lines_read + 1, self.lines_read + len(dataset)
        if self.is_interactive and isinstance(dataset, LanguagePairDataset):  # fairseq would always pad on the left
            dataset.left_pad_source = getattr(self.task, "args", self.task.cfg).left_pad_source
        if options["ignore_invalid_inputs"]:
            return get_batches(dataset=dataset, **options)

        self.longest_source, longest_target = options["max_positions"]
        alone = []
        for index in range(len(dataset)):
            source, target = dataset.size(index)
            if source > self.longest_source:
                self._announce_pieces(first_line + index, source)
            if target > longest_target and self.cfg.generation.score_reference:
                raise InputError(_beyond_limit(f"the reference of line {first_line + index}", target, longest_target))
            if source > self.longest_source or max(source, target) > (options["max_tokens"] or sys.maxsize):
                alone.append(index)

        def set_apart(batch_by_size: Any, indices: np.ndarray, **sizes: Any) -> list[Any]:
            return [*batch_by_size(indices[~np.isin(indices, alone)], **sizes), *([index] for index in alone)]

        wrap(dataset, "batch_by_size", set_apart)
        batches = get_batches(dataset=dataset, **options | {"max_positions": None})
        len(batches)  # the multilingual task makes them only now
        del dataset.batch_by_size  # a worker that is not forked gets the dataset by pickle
        return batches

    def _announce_pieces(self, line: int, size: int) -> None:
        for name in filter(self.cfg.generation.get, NEED_WHOLE_LINES):
            raise InputError(f"{flag_name(name)}: {_beyond_limit(f'line {line}', size, self.longest_source)}")
        logger.warning(
            "line %d has %d tokens, so it is translated in pieces of up to %d", line, size, self.longest_source
        )

    def translate(self, step: Any, generator: Any, models: Any, sample: dict[str, Any], **options: Any) -> Any:
        def search(source: Tensor, lengths: Tensor) -> list[list[Hypothesis]]:
            inputs = sample["net_input"] | {"src_tokens": source, "src_lengths": lengths}
            return self._checked(step(generator, models, sample | {"net_input": inputs}, **options), generator, source)

        source, lengths = sample["net_input"]["src_tokens"], sample["net_input"]["src_lengths"]
        if len(source) == 1 and lengths[0] > self.longest_source:
            found = [search(piece[None], lengths.new_tensor([len(piece)]))[0] for piece in self._pieces(source[0])]
            results = [[_joined(parts, generator.len_penalty) for parts in zip(*found, strict=False)]]
        else:
            results = search(source, lengths)
        if self.scorer:
            best = [hypotheses[0]["tokens"].tolist() for hypotheses in results]
            self.scorer.unscored.extend(zip(sample["id"].tolist(), best, strict=True))
        return results

    def _checked(self, results: list[list[Hypothesis]], generator: Any, source: Tensor) -> list[list[Hypothesis]]:
        """An empty line gets an empty translation, not an invented one. Those that are cut are counted."""
        if isinstance(generator, SequenceGenerator):
            for row, is_empty in enumerate(torch.isin(source, self._not_text(source)).all(dim=1).tolist()):
                if is_empty:
                    results[row] = [_hypothesis(torch.tensor([generator.eos]), torch.zeros(1)) for _ in results[row]]
                if not generator.match_source_len:
                    self.cut_outputs += len(results[row][0]["tokens"]) > length_limit(generator, source)
        return results

    def language_tags(self, dictionary: Dictionary) -> set[int]:
        languages = getattr(self.task, "langs", ())
        tags = {dictionary.index(form.format(language)) for language in languages for form in ("__{}__", "[{}]")}
        return tags - {dictionary.unk()}

    def _not_text(self, like: Tensor) -> Tensor:
        """The ids of padding, and of the tokens that the task puts around a source."""
        dictionary = self.task.source_dictionary
        return like.new_tensor([dictionary.pad(), dictionary.bos(), dictionary.eos(), *self.language_tags(dictionary)])

    def _pieces(self, line: Tensor) -> list[Tensor]:
        """A source [length] as several that fit the model, each with the line's tag and end."""
        dictionary = self.task.source_dictionary
        line = line[line != dictionary.pad()]
        start = int(torch.isin(line[0], self._not_text(line)))
        symbols = [dictionary[token] for token in line[start:-1].tolist()]
        parts = line[start:-1].tensor_split(places_to_cut(symbols, self.longest_source - start - 1))
        return [torch.cat([line[:start], part, line[-1:]]) for part in parts]


def places_to_cut(symbols: Sequence[str], longest: int) -> list[int]:
    """Each piece is as long as it may be, and ends with a sentence if it holds one, or else with a word."""
    marks_starts = any(symbol.startswith("▁") for symbol in symbols)

    def merit(place: int) -> tuple[bool, bool, int]:
        starts_word = symbols[place].startswith("▁") if marks_starts else not symbols[place - 1].endswith("@@")
        return starts_word and symbols[place - 1].endswith(SENTENCE_ENDS), starts_word, place

    places = [0]
    while len(symbols) - places[-1] > longest:
        places.append(max(range(places[-1] + 1, places[-1] + max(longest, 1) + 1), key=merit))
    return places[1:]


def _joined(parts: Sequence[Hypothesis], length_penalty: float) -> Hypothesis:
    """The pieces' translations as one, with only the last one's end of sentence."""
    tokens, scores = (
        torch.cat([*(part[name][:-1] for part in parts), parts[-1][name][-1:]])
        for name in ("tokens", "positional_scores")
    )
    return _hypothesis(tokens, scores, length_penalty)


def _hypothesis(tokens: Tensor, scores: Tensor, length_penalty: float = 1.0) -> Hypothesis:
    unaligned = {"attention": torch.empty(0), "alignment": torch.empty(0)}
    return {
        "tokens": tokens,
        "score": scores.sum() / len(tokens) ** length_penalty,
        "positional_scores": scores,
        **unaligned,
    }


def _beyond_limit(what: str, size: int, limit: int) -> str:
    advice = "split it, or add --skip-invalid-size-inputs-valid-test"
    return f"{what} has {size:,} tokens, and the model's limit is {limit:,}; {advice}"
