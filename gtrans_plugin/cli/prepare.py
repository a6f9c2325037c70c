"""Turn raw text, parallel or in one language, into a vocabulary and a fairseq data folder."""

import argparse
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError
from ..text.languages import split_pair
from .options import bounded, count

if TYPE_CHECKING:
    from ..corpus.prepare import SplitReport


def language(text: str) -> str:
    # fairseq reads the pair back from names such as train.de-en.de.idx.
    if not re.fullmatch(r"[\w-]+", text):
        raise argparse.ArgumentTypeError(f"takes letters, digits, _ and -, not {text!r}")
    return text


def language_pairs(text: str) -> list[tuple[str, ...]]:
    try:
        return [split_pair(pair) for pair in text.split(",")]
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source("--source-lang", "-s", type=language, metavar="LANG", help="the source's file suffix, column or tag")
    source("--lang-pairs", type=language_pairs, metavar="PAIRS", help="several pairs, like de-en,en-fr")
    add("--target-lang", "-t", type=language, metavar="LANG", help="the same for the target, if there is one")
    add(
        "--trainpref",
        required=True,
        action="append",
        metavar="P",
        help="training text: P.LANG, or a TSV, CSV, JSON lines or TMX file, plain or .gz; repeat it for several",
    )
    add("--validpref", action="append", metavar="P", help="validation text")
    add("--testpref", action="append", metavar="P", help="test text")
    add("--columns", metavar="A,B", help="a table's source and target columns, by name or by number from 1")
    add("--destdir", required=True, type=Path, metavar="D", help="the folder to write")
    add("--vocab-size", type=bounded(int, 5, 10**7), metavar="N", help="subwords or words (default: 8000)")
    unit = parser.add_mutually_exclusive_group().add_argument
    unit("--characters", action="store_true", help="each character is a token")
    unit("--words", action="store_true", help="each of the commonest words is a token, and the others are unknown")
    add(
        "--character-coverage",
        type=bounded(float, 0.98, 1),
        metavar="X",
        help="share of the text whose characters get a subword (default: 1; 0.9995 suits Chinese)",
    )
    add(
        "--normalization",
        choices=["nfc", "nfkc"],
        help="nfc keeps text as written; nfkc folds 10⁶ to 106 (default: nfc, or what D already has)",
    )
    add("--placeholders", action="store_true", help="add pairs that teach where links, tags and glossary terms go")
    add("--vocab", type=Path, metavar="DIR", help="keep the vocabulary of this data or model folder")
    add("--source-vocab", type=Path, metavar="DIR", help="the same, for the source alone")
    add("--target-vocab", type=Path, metavar="DIR", help="the same, for the target alone")
    add("--max-length", type=count, default=1024, metavar="N", help="drop longer pairs (default: 1024 tokens)")
    add("--workers", type=bounded(int, 1, 1024), default=os.cpu_count() or 1, metavar="N", help="threads")


def run(args: argparse.Namespace) -> None:
    from ..corpus.prepare import prepare_corpora

    corpora = args.lang_pairs or [tuple(filter(None, (args.source_lang, args.target_lang)))]
    kept = {language: args.vocab for languages in corpora for language in languages if args.vocab}
    sides = {args.source_lang: args.source_vocab, args.target_lang: args.target_vocab}
    kept |= {language: folder for language, folder in sides.items() if folder}
    _refuse_idle_flags(args, learning=any(language not in kept for languages in corpora for language in languages))

    prefixes = {split: getattr(args, f"{split}pref") for split in ("train", "valid", "test")}
    reports = prepare_corpora(
        corpora,
        {split: prefix for split, prefix in prefixes.items() if prefix is not None},
        args.destdir,
        args.vocab_size or 8000,
        args.character_coverage or 1.0,
        args.max_length,
        args.workers,
        "character" if args.characters else "word" if args.words else "subword",
        kept,
        args.normalization,
        args.placeholders,
        args.columns,
    )
    for languages, splits in reports.items():
        for split, report in splits.items():
            print(f"{'-'.join(languages)} " * bool(args.lang_pairs) + describe(split, report))
    if args.target_lang:
        a, b = reports[corpora[0]]["train"].unfolding()
        print(f"for ByteNet, --unfold-a {a:g} --unfold-b {b} fit 99% of the training targets")
    print(f"wrote {args.destdir}")


def _refuse_idle_flags(args: argparse.Namespace, learning: bool) -> None:
    idle: dict[str, str] = {}
    if args.lang_pairs:
        idle |= dict.fromkeys(["target_lang", "source_vocab", "target_vocab"], "with --lang-pairs")
    elif not args.target_lang:
        idle |= dict.fromkeys(["target_vocab", "placeholders"], "without --target-lang")
    if args.characters:
        idle["vocab_size"] = "with --characters"
    if args.words:
        idle["placeholders"] = "with --words"
    if not learning:
        learned = ["vocab_size", "characters", "words", "character_coverage", "normalization"]
        idle |= dict.fromkeys(learned, "with a kept vocabulary")
    for name, reason in idle.items():
        if getattr(args, name):
            raise InputError(f"--{name.replace('_', '-')} has no use {reason}")


def describe(split: str, report: "SplitReport") -> str:
    noun, tokens = "lines", f"{report.source_tokens:,}"
    if report.target_tokens:
        noun, tokens = "pairs", f"{tokens} source and {report.target_tokens:,} target"
    line = f"{split}: {report.pairs:,} {noun}, {tokens} tokens, {report.unknown_tokens:,} unknown"
    if report.empty_pairs or report.long_pairs:
        verb = "kept" if split == "test" else "dropped"
        line += f"; {verb} {report.empty_pairs:,} empty and {report.long_pairs:,} over-long {noun}"
    return f"{line}; {report.lessons:,} of the pairs teach placeholders" if report.lessons else line
