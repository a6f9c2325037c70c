"""Turn raw text, parallel or in one language, into a vocabulary and a fairseq data folder."""

import argparse
import re
import sys
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..corpus.options import PrepareOptions
from ..errors import InputError
from ..options import flag_name
from ..text.languages import split_pair
from .outputs import Destination

if TYPE_CHECKING:
    from ..corpus.binary import SplitReport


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
    add(
        "--target-lang",
        "-t",
        type=language,
        metavar="LANG",
        help="the target's file suffix, column or tag, if there is a target",
    )
    add(
        "--trainpref",
        required=True,
        action="append",
        metavar="P",
        help="training text: P.LANG, or a TSV, CSV, JSON, TMX, PO, MO or XLIFF file, plain or .gz; it may be repeated",
    )
    add("--validpref", action="append", metavar="P", help="validation text")
    add("--testpref", action="append", metavar="P", help="test text")
    add("--destdir", action=Destination, required=True, type=Path, metavar="D", help="the folder to write")
    add("--vocab", type=Path, metavar="DIR", help="keep the vocabulary of this data folder, model or checkpoint")
    add("--source-vocab", type=Path, metavar="DIR", help="keep such a vocabulary for the source alone")
    add("--target-vocab", type=Path, metavar="DIR", help="keep such a vocabulary for the target alone")
    PrepareOptions.add_flags(parser)


def run(args: argparse.Namespace) -> None:
    from ..corpus.binary import shown_characters
    from ..corpus.prepare import prepare_corpora
    from ..loading.models import vocabulary_folder

    options = PrepareOptions.from_args(args)
    corpora = args.lang_pairs or [tuple(filter(None, (args.source_lang, args.target_lang)))]
    kept = {language: args.vocab for languages in corpora for language in languages if args.vocab}
    sides = {args.source_lang: args.source_vocab, args.target_lang: args.target_vocab}
    kept |= {language: folder for language, folder in sides.items() if folder}
    kept = {language: vocabulary_folder(path) if path.is_file() else path for language, path in kept.items()}
    learns = any(language not in kept for languages in corpora for language in languages)
    _refuse_idle_flags(args, options, learns)

    prefixes = {split: given for split in ("train", "valid", "test") if (given := getattr(args, f"{split}pref"))}
    reports = prepare_corpora(corpora, prefixes, args.destdir, options, kept, show=partial(print, file=sys.stderr))
    for languages, splits in reports.items():
        for split, report in splits.items():
            print(describe(f"{'-'.join(languages)} {split}" if args.lang_pairs else split, report))
    missing = {one for splits in reports.values() for report in splits.values() for one in report.missing_characters}
    if kept and missing:
        print(
            f"the vocabulary lacks these characters, so a model cannot read or write them: "
            f"{shown_characters(sorted(missing))}\n"
            "`gtrans train --from MODEL` adds those of the training text to a translator's SentencePiece vocabulary"
        )
    if args.target_lang:
        a, b = reports[corpora[0]]["train"].unfolding()
        print(f"for ByteNet, --unfold-a {a:g} --unfold-b {b} fit 99% of the training targets")
    print(f"wrote {args.destdir}")


def _refuse_idle_flags(args: argparse.Namespace, options: PrepareOptions, learns: bool) -> None:
    idle: dict[str, str] = {}
    if args.lang_pairs:
        idle |= dict.fromkeys(["target_lang", "source_vocab", "target_vocab"], "with --lang-pairs")
    elif not args.target_lang:
        idle |= dict.fromkeys(["target_vocab", "placeholders"], "without --target-lang")
    if not (args.validpref or args.testpref):
        idle["keep_overlap"] = "without --validpref or --testpref"
    if options.characters:
        idle |= dict.fromkeys(["vocab_size", "words"], "with --characters")
    if options.words:
        idle["placeholders"] = "with --words"
    if not learns:
        idle |= {item.name: "with a kept vocabulary" for item in fields(options) if item.metadata.get("learns")}
    for name, reason in idle.items():
        if vars(args).get(name):
            raise InputError(f"{flag_name(name)} has no use {reason}")


def describe(name: str, report: "SplitReport") -> str:
    noun, tokens = "lines", f"{report.source_tokens:,}"
    if report.target_tokens:
        noun, tokens = "pairs", f"{tokens} source and {report.target_tokens:,} target"
    parts = [f"{name}: {report.pairs:,} {noun}, {tokens} tokens, {report.unknown_tokens:,} unknown"]
    if report.empty_pairs or report.long_pairs:
        verb = "kept" if name.endswith("test") else "dropped"
        parts.append(f"{verb} {report.empty_pairs:,} empty and {report.long_pairs:,} over-long {noun}")
    if report.overlap:
        verb = "kept" if report.keeps_overlap else "left out"
        parts.append(f"{verb} {report.overlap:,} {noun} that share a sentence with the validation or test text")
    if report.seen_before:
        parts.append(f"{report.seen_before:,} {noun} are in the training text of the kept vocabulary's folder")
    if report.placeholder_pairs:
        parts.append(f"{report.placeholder_pairs:,} of the pairs teach placeholders")
    return "; ".join(parts)
