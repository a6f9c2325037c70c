"""Flags of `fairseq-generate` and `fairseq-interactive` that fail or do nothing, and how lines are read."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..search.ngrams import block_repeated_ngrams
from ..text.lines import read_exact_lines
from ..text.words import as_source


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


def score_tokenised_text(stock: Any, scorer: Any, order: int = 4) -> Any:
    """fairseq tokenises the text itself, and sacreBLEU then warns that the score may be wrong."""
    if order != 4:
        return stock(scorer, order)
    return scorer.sacrebleu.corpus_bleu(scorer.pred, [scorer.ref], tokenize="none", force=True)


def load_replacements(stock: Any, path: Any) -> Any:
    """`--replace-unk` without a file should copy the source word, but gets the default of `--post-process`."""
    return stock(True if path == "@@ " else path)


def require_alignment(stock: Any, hypothesis: str, source: str, alignment: Any, table: Any, unk: str) -> str:
    """fairseq's alignments are pairs of a source and a target position, and this function of its own wants a table."""
    if unk not in hypothesis.split():
        return stock(hypothesis, source, alignment, table, unk)
    if not (len(alignment) and isinstance(alignment[0], tuple)):
        raise InputError("--replace-unk needs --print-alignment hard, to know which source word to put in")
    last = len(source.split())
    places = defaultdict(lambda: last, {target: min(place, last) for place, target in alignment})
    return stock(hypothesis, source, places, table, unk)
