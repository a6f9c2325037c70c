"""`--eval-bleu` for `translation_multi_simple_epoch`, which fairseq offers only for one pair of languages.

The score is one BLEU over the validation sets of all directions.
"""

import copy
import json
import logging
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import fields, make_dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from fairseq import utils
from fairseq.data import data_utils, encoders
from fairseq.dataclass import FairseqDataclass
from fairseq.dataclass.utils import gen_parser_from_dataclass
from fairseq.tasks.translation import TranslationConfig, TranslationTask
from sacrebleu.metrics import BLEU
from torch import Tensor

from ..loading.kinds import language_pairs
from ..tasks.frame import frame_of
from ..text.bleu import bleu_for
from ..text.codec import Codec
from ..text.lines import read_lines
from ..text.tokenizers import has_tokenizer, load_tokenizer

logger = logging.getLogger(__name__)

FLAGS = [item for item in fields(TranslationConfig) if "bleu" in item.name]


def add_flags(stock: Any, parser: ArgumentParser) -> None:
    """Gives the task the flags that `--task translation` has for this."""
    stock(parser)
    declared = [(item.name, item.type, copy.copy(item)) for item in FLAGS]
    gen_parser_from_dataclass(parser, make_dataclass("Flags", declared, bases=(FairseqDataclass,))())


def validate(stock: Any, task: Any, sample: dict[str, Any], model: Any, criterion: Any) -> Any:
    if not getattr(task.args, "eval_bleu", False):
        return stock(task, sample, model, criterion)
    return _validator(task).valid_step(sample, model, criterion)


def reduce_metrics(stock: Any, task: Any, *args: Any) -> None:
    if getattr(task.args, "eval_bleu", False):
        _validator(task).reduce_metrics(*args)
    else:
        stock(task, *args)


class Reference(NamedTuple):
    language: str
    text: str | None  # as it was written, where `gtrans prepare` kept that


class Validator(TranslationTask):
    """This is fairseq's bilingual task, which logs and adds up the counts, with batches of mixed directions."""

    def __init__(self, task: Any) -> None:
        settings: Any = Namespace(**{item.name: getattr(task.args, item.name, item.default) for item in FLAGS})
        super().__init__(settings, task.source_dictionary, task.target_dictionary)
        self.task, self.directions = task, language_pairs(task.args)
        self.folder = Path(utils.split_paths(task.args.data)[0])
        self.start_length = len(frame_of(task.args, task, self.directions[0]).target_start)
        self.sequence_generator: Any = None
        self.tokenizer = encoders.build_tokenizer(
            Namespace(tokenizer=settings.eval_bleu_detok, **json.loads(settings.eval_bleu_detok_args))
        )
        is_ours = settings.eval_bleu_remove_bpe in (None, "sentencepiece") and settings.eval_bleu_detok == "space"
        self.codecs = {
            language: Codec(load_tokenizer(self.folder, language), self.tgt_dict)
            for _, language in self.directions
            if is_ours and has_tokenizer(self.folder, language)
        }

    def valid_step(self, sample: dict[str, Any], model: Any, criterion: Any) -> Any:
        if self.sequence_generator is None:
            self.sequence_generator = self.build_generator([model], Namespace(**json.loads(self.cfg.eval_bleu_args)))
        return super().valid_step(sample, model, criterion)

    def _inference_with_bleu(self, generator: Any, sample: dict[str, Any], model: Any) -> Any:
        pairs: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for found, target in self._translations(generator, sample, model):
            language, text = self.references.get(tuple(target), Reference(self.directions[0][1], None))
            text = text if text and language in self.codecs else self._decode(target, language, "UNKNOWNTOKENINREF")
            pairs[language].append((self._decode(found, language, "UNKNOWNTOKENINHYP"), text))
        if self.cfg.eval_bleu_print_samples:
            logger.info("example hypothesis: %s\nexample reference: %s", *next(iter(pairs.values()))[0])
        scores = [
            self.metrics[language].corpus_score([one for one, _ in own], [[other for _, other in own]])
            for language, own in pairs.items()
        ]
        counts, totals = (
            [sum(order) for order in zip(*(getattr(score, name) for score in scores), strict=True)]
            for name in ("counts", "totals")
        )
        return BLEU.compute_bleu(counts, totals, sum(one.sys_len for one in scores), sum(one.ref_len for one in scores))

    def _translations(self, generator: Any, sample: dict[str, Any], model: Any) -> Iterator[tuple[list[int], ...]]:
        """Gives each row's translation and target, without tags and ends. A row starts as its own target does."""
        inputs, pad = sample["net_input"], self.tgt_dict.pad()
        rows_by_start: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for row, prefix in enumerate(inputs["prev_output_tokens"].cpu()):
            rows_by_start[tuple(utils.strip_pad(prefix, pad)[: self.start_length].tolist())].append(row)
        for (first, *tags), rows in rows_by_start.items():
            source: Tensor = inputs["src_tokens"][rows]
            part = {"net_input": {"src_tokens": source, "src_lengths": inputs["src_lengths"][rows]}}
            forced = source.new_tensor([tags] * len(rows)) if tags else None
            results = generator.generate([model], part, prefix_tokens=forced, bos_token=first)
            for (best, *_), target in zip(results, sample["target"][rows].cpu(), strict=True):
                yield tuple(utils.strip_pad(ids, pad)[len(tags) : -1].tolist() for ids in (best["tokens"], target))

    def _decode(self, ids: list[int], language: str, unknown: str) -> str:
        if language in self.codecs:
            return self.codecs[language].decode(ids)
        text = self.tgt_dict.string(ids, self.cfg.eval_bleu_remove_bpe, unk_string=unknown)
        return self.tokenizer.decode(text) if self.tokenizer else text

    @cached_property
    def references(self) -> dict[tuple[int, ...], Reference]:
        """Finds a target by its ids, since a batch does not say which direction or split a row is from."""
        found = {}
        for split in self.task.datasets.keys() - {self.task.args.train_subset}:
            for source, target in self.directions:
                stems = (
                    f"{self.folder / split}.{pair}.{target}" for pair in (f"{source}-{target}", f"{target}-{source}")
                )
                for stem in stems:
                    rows = data_utils.load_indexed_dataset(stem, self.tgt_dict, self.task.args.dataset_impl) or ()
                    lines = list(read_lines(Path(f"{stem}.txt"))) if Path(f"{stem}.txt").is_file() else []
                    for index in range(len(rows)):
                        text = lines[index] if len(lines) == len(rows) else None
                        found[tuple(rows[index][:-1].tolist())] = Reference(target, text)
        return found

    @cached_property
    def metrics(self) -> dict[str, BLEU]:
        """Gives each target language the tokeniser that `gtrans evaluate` would."""
        tokenize = "none" if self.cfg.eval_tokenized_bleu else None
        known = self.references.values()
        return {
            language: bleu_for([one.text for one in known if one.text and one.language == language], language, tokenize)
            for _, language in self.directions
        }


_validator = cache(Validator)
