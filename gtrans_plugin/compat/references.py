"""Scores against the text as it was written. fairseq's are against subwords, with the unknown words lost."""

import logging
from functools import cache
from pathlib import Path
from typing import Any

import torch
from fairseq import utils

from ..text.bleu import bleu_for
from ..text.codec import Codec
from ..text.lines import read_lines
from ..text.tokenizers import has_tokenizer, load_tokenizer

logger = logging.getLogger(__name__)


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
    codec, kept, metric = _scoring(task)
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
def _scoring(task: Any) -> tuple[Codec, dict[str, list[str]], Any]:
    """The target's codec, each loaded split's references, and the metric."""
    cfg = task.cfg
    codec = Codec(load_tokenizer(Path(utils.split_paths(cfg.data)[0]), cfg.target_lang), task.tgt_dict)
    kept = {split: raw_references(task, split) for split in task.datasets}
    text = [line for lines in kept.values() for line in lines]
    return codec, kept, bleu_for(text, cfg.target_lang, "none" if cfg.eval_tokenized_bleu else None)
