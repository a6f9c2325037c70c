"""`fairseq-generate` and `fairseq-interactive` give one right output for each line, or say why not."""

import logging
from argparse import Namespace
from collections import deque
from collections.abc import Iterator
from contextvars import ContextVar
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fairseq import utils
from fairseq.data import AppendTokenDataset, LanguagePairDataset, ListDataset, StripTokenDataset, TruncateDataset
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.sequence_generator import SequenceGenerator

from ..search.limits import length_limit
from ..search.ngrams import block_repeated_ngrams
from ..text.lines import read_exact_lines
from ..text.words import as_source
from . import hooks
from .patching import wrap
from .references import raw_references

logger = logging.getLogger(__name__)

_running: ContextVar["Guard | None"] = ContextVar("the guard of the running command", default=None)


def block_ngrams(_stock: Any, blocker: Any, tokens: Any, lprobs: Any, bsz: int, beam_size: int, step: int) -> Any:
    """Without its CUDA extension fairseq blocks nothing: it takes the buffer's padded end for the last tokens."""
    return block_repeated_ngrams(tokens[:, 1 : step + 1], lprobs, blocker.no_repeat_ngram_size)


def accept_prefix_function(
    stock: Any, task: Any, models: Any, args: Any, *more: Any, prefix_allowed_tokens_fn: Any = None, **options: Any
) -> Any:
    """`from_pretrained` always passes this keyword, which the multilingual task takes only among its `args`."""
    if prefix_allowed_tokens_fn is not None:
        args = Namespace(**args, prefix_allowed_tokens_fn=prefix_allowed_tokens_fn)
    return stock(task, models, args, *more, **options)


def read_in_batches(_stock: Any, name: str, size: int) -> Iterator[list[str]]:
    """fairseq ends a line at a stray CR, and takes a byte-order mark for text."""
    exact = read_exact_lines(None if name == "-" else Path(name))
    lines = ("\t".join(map(as_source, line.split("\t"))).strip() for line in exact)  # tabs set off `--constraints`
    while batch := list(islice(lines, size)):
        yield batch


def guard_command(main: Any, cfg: Any, *args: Any) -> Any:
    guard = Guard(cfg)
    before = _running.set(guard)
    try:
        result = main(cfg, *args)
    finally:
        _running.reset(before)
    if guard.cut_outputs:
        logger.warning("%d translations reached the length limit; --max-len-b raises it", guard.cut_outputs)
    return result


def guard_interactive(main: Any, cfg: Any) -> Any:
    cfg = convert_namespace_to_omegaconf(cfg) if isinstance(cfg, Namespace) else cfg
    for hook in hooks.before_interactive:
        hook(cfg)
    return guard_command(main, cfg)


def watch(task: Any) -> None:
    """Shows the running command's guard the task that its models were loaded for."""
    guard = _running.get()
    if guard and guard.task is None and guard.cfg.task._name.startswith("translation"):
        guard.task = task
        wrap(task, "get_batch_iterator", guard.cut_long_lines)
        wrap(task, "inference_step", guard.translate)


def score_raw_references(stock: Any, *args: Any) -> Any:
    """fairseq's references have lost their unknown words, so those that `gtrans prepare` kept take their place."""
    scorer, guard = stock(*args), _running.get()
    if guard and guard.task is not None and hasattr(scorer, "add_string"):
        guard.replace_references(scorer)
    return scorer


class Guard:
    """Watches one command's translation task."""

    def __init__(self, cfg: Any) -> None:
        self.cfg = cfg
        self.task: Any = None
        self.lines_read = 0
        self.cut_outputs = 0
        self.unscored: deque[int] | None = None  # the sentences' numbers, in the order in which they are scored

    def cut_long_lines(self, get_batches: Any, dataset: Any, **options: Any) -> Any:
        """fairseq stops at a line beyond the model's limit or `--max-tokens`."""
        pairs, *others = getattr(dataset, "datasets", [dataset])  # the multilingual task wraps its one pair
        if isinstance(pairs, LanguagePairDataset) and not (others or options["ignore_invalid_inputs"]):
            limits = utils.resolve_max_positions(options["max_positions"], options["max_tokens"])
            for side, noun, limit in zip(("src", "tgt"), ("line", "the reference of line"), limits, strict=True):
                for index, size in _cut(pairs, side, limit).items():
                    number = self.lines_read + index + 1
                    logger.warning("%s %d has %d tokens; only the first %d are used", noun, number, size, limit)
        self.lines_read += len(dataset)
        return get_batches(dataset=dataset, **options)

    def translate(self, step: Any, generator: Any, models: Any, sample: dict[str, Any], **options: Any) -> Any:
        """An empty line gets an empty translation, not an invented one."""
        results = step(generator, models, sample, **options)
        if self.unscored is not None:
            self.unscored.extend(sample["id"].tolist())
        if not isinstance(generator, SequenceGenerator):
            return results
        source, dictionary = sample["net_input"]["src_tokens"], self.task.source_dictionary
        tags = [dictionary.index(f"__{language}__") for language in getattr(self.task, "langs", ())]
        no_text = source.new_tensor([dictionary.pad(), dictionary.eos(), *(set(tags) - {dictionary.unk()})])
        for row, is_empty in enumerate(torch.isin(source, no_text).all(dim=1).tolist()):
            if is_empty:
                results[row] = [_empty_hypothesis(generator.eos) for _ in results[row]]
            if not generator.match_source_len:
                self.cut_outputs += len(results[row][0]["tokens"]) > length_limit(generator, source)
        return results

    def replace_references(self, scorer: Any) -> None:
        references, unscored, warned = self._raw_references(), deque[int](), False
        self.unscored = unscored

        def add(add_string: Any, reference: str, hypothesis: str) -> None:
            nonlocal warned
            index = unscored.popleft()
            if not references and not warned and "<<unk>>" in reference:
                warned = True
                logger.warning("the references have unknown words, so this score is wrong; use `gtrans evaluate`")
            add_string(references[index] if references else reference, hypothesis)

        wrap(scorer, "add_string", add)

    def _raw_references(self) -> list[str]:
        is_plain_text = self.cfg.common_eval.post_process == "sentencepiece" or self.cfg.bpe is not None
        return raw_references(self.task, self.cfg.dataset.gen_subset) if is_plain_text else []


def _cut(pairs: LanguagePairDataset, side: str, limit: int) -> dict[int, int]:
    """Shortens one side's sentences to `limit`, with their ends. Gives the size of each one that was longer."""
    lines, sizes = getattr(pairs, side), getattr(pairs, f"{side}_sizes")
    if sizes is None or sizes.max(initial=0) <= limit:
        return {}
    words = StripTokenDataset(ListDataset(lines, sizes) if isinstance(lines, list) else lines, pairs.eos)
    setattr(pairs, side, AppendTokenDataset(TruncateDataset(words, limit - 1), pairs.eos))
    setattr(pairs, f"{side}_sizes", np.minimum(sizes, limit))
    return {index: sizes[index] for index in np.flatnonzero(sizes > limit).tolist()}


def _empty_hypothesis(eos: int) -> dict[str, torch.Tensor]:
    scores = {"score": torch.zeros(()), "positional_scores": torch.zeros(1)}
    return {"tokens": torch.tensor([eos]), **scores, "attention": torch.empty(0), "alignment": torch.empty(0)}
