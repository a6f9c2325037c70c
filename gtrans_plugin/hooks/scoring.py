"""Scores of the text as it was written. fairseq's are of subwords, against references without their unknown words."""

import logging
import math
from collections import deque
from collections.abc import Callable, Collection
from functools import cache
from pathlib import Path
from typing import Any

import torch
from fairseq import utils
from fairseq.data import Dictionary, data_utils
from fairseq.scoring.bleu import Scorer as WordBleu
from omegaconf import OmegaConf

from ..models.matching import as_dict
from ..text.bleu import bleu_for, choose_tokenizer
from ..text.codec import Codec
from ..text.lines import read_lines
from ..text.tokenizers import has_tokenizer, load_tokenizer

logger = logging.getLogger(__name__)

UNKNOWN_IN_REFERENCE = "<<unk>>"


class TrueScorer:
    """The scorer of `fairseq-generate`. It scores whole words, whatever is printed, or says why it cannot.

    Where `gtrans prepare` kept the references, the default is the BLEU of `gtrans evaluate`.
    """

    def __init__(self, build: Callable[..., Any], cfg: Any, task: Any, given: Collection[str]) -> None:
        settings, dictionary = getattr(task, "args", task.cfg), task.target_dictionary
        folder, language = Path(utils.split_paths(settings.data)[0]), settings.target_lang
        self.references = raw_references(task, cfg.dataset.gen_subset)
        self.sentences, self.scored = len(task.dataset(cfg.dataset.gen_subset)), 0
        self.unscored: deque[tuple[int, list[int]]] = deque()  # each sentence's number and best translation
        self.obstacle = "--score-reference translates nothing" if cfg.generation.score_reference else None

        decodes_itself = self.references and cfg.tokenizer is None and has_tokenizer(folder, language)
        self.codec = Codec(load_tokenizer(folder, language), dictionary) if decodes_itself else None
        is_joined = cfg.common_eval.post_process is not None or cfg.bpe is not None
        self.subword_mark = None if is_joined else _subword_mark(dictionary)

        choice = as_dict(cfg.scoring) if OmegaConf.is_config(cfg.scoring) else {"_name": cfg.scoring}
        if choice["_name"] == "bleu" and "scoring" not in given and (self.references or "sacrebleu" in given):
            choice = {"_name": "sacrebleu"}
        is_default = choice.get("sacrebleu_tokenizer", "13a") == "13a" and "sacrebleu_tokenizer" not in given
        if choice["_name"] == "sacrebleu" and self.references and is_default:
            choice["sacrebleu_tokenizer"] = choose_tokenizer(self.references, language)
        self.words = Dictionary()
        self.scorer = build(OmegaConf.create(choice), self.words)

    def add_string(self, reference: str, hypothesis: str) -> None:
        index, tokens = self.unscored.popleft()
        self.scored += 1
        reference = self.references[index] if self.references else data_utils.post_process(reference, self.subword_mark)
        hypothesis = self.codec.decode(tokens) if self.codec else data_utils.post_process(hypothesis, self.subword_mark)
        if isinstance(self.scorer, WordBleu):  # to it an unknown word is one word that nothing matches, as is right
            self.scorer.add(self.words.encode_line(reference), self.words.encode_line(hypothesis))
            return
        if not self.references and UNKNOWN_IN_REFERENCE in reference:
            self.obstacle = "the data folder has lost the references' unknown words; use `gtrans evaluate`"
        self.scorer.add_string(reference, hypothesis)

    def score(self) -> float:
        return math.nan if self.obstacle else self.scorer.score()

    def result_string(self) -> str:
        if self.obstacle:
            return f"no score, since {self.obstacle}"
        part = f", on {self.scored:,} of the {self.sentences:,} sentences" if self.scored < self.sentences else ""
        return self.scorer.result_string() + part


def _subword_mark(dictionary: Dictionary) -> str | None:
    """The value of `--remove-bpe` that joins the dictionary's symbols into words."""
    if any(symbol.startswith("▁") for symbol in dictionary.symbols):
        return "sentencepiece"
    return "@@ " if any(symbol.endswith("@@") for symbol in dictionary.symbols) else None


def raw_references(task: Any, split: str) -> list[str]:
    """The targets that `gtrans prepare` kept beside a split that is loaded, or none."""
    settings = getattr(task, "args", task.cfg)
    source, target = settings.source_lang, settings.target_lang
    for pair in (f"{source}-{target}", f"{target}-{source}"):
        path = Path(utils.split_paths(settings.data)[0], f"{split}.{pair}.{target}.txt")
        if path.is_file() and len(lines := list(read_lines(path))) == len(task.dataset(split)):
            return lines
    return []


def validation_bleu(stock: Any, task: Any, generator: Any, sample: dict[str, Any], model: Any) -> Any:
    """`--eval-bleu` gives what `gtrans evaluate` does, if the data has a tokeniser and the flags name no other way."""
    cfg = task.cfg
    is_ours = cfg.eval_bleu_remove_bpe in (None, "sentencepiece") and cfg.eval_bleu_detok == "space"
    if not (is_ours and has_tokenizer(Path(utils.split_paths(cfg.data)[0]), cfg.target_lang)):
        return stock(task, generator, sample, model)
    codec, kept, metric = _validation_tools(task)
    results = task.inference_step(generator, [model], sample, prefix_tokens=None)
    translations = [codec.decode(found[0]["tokens"].tolist()) for found in results]
    references = []
    for index, row in zip(sample["id"].tolist(), sample["target"].cpu(), strict=True):
        ids = utils.strip_pad(row, task.tgt_dict.pad())
        # A batch does not say which split it is from.
        texts = (
            lines[index]
            for split, lines in kept.items()
            if index < len(lines) and torch.equal(task.dataset(split)[index]["target"], ids)
        )
        references.append(next(texts, None) or codec.decode(ids.tolist()))
    if cfg.eval_bleu_print_samples:
        logger.info("example hypothesis: %s", translations[0])
        logger.info("example reference: %s", references[0])
    return metric.corpus_score(translations, [references])


@cache
def _validation_tools(task: Any) -> tuple[Codec, dict[str, list[str]], Any]:
    """The target's codec, each loaded split's references, and the metric."""
    cfg = task.cfg
    codec = Codec(load_tokenizer(Path(utils.split_paths(cfg.data)[0]), cfg.target_lang), task.tgt_dict)
    kept = {split: raw_references(task, split) for split in task.datasets}
    text = [line for lines in kept.values() for line in lines]
    return codec, kept, bleu_for(text, cfg.target_lang, "none" if cfg.eval_tokenized_bleu else None)
