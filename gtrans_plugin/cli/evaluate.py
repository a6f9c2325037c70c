"""Score translations with sacreBLEU's BLEU and chrF, by length too, and test the differences between systems."""

import argparse
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..text.lines import read_lines, without_blank_end
from .options import print_table
from .outputs import Output, add_json_argument, write_json
from .progress import add_progress_argument, progress_bar

TOKENIZERS = ("13a", "intl", "zh", "ja-mecab", "ko-mecab", "char", "none", "spm", "flores101", "flores200", "spBLEU-1K")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("hypotheses", nargs="+", type=Path, metavar="HYPOTHESES", help="plain text, or fairseq-generate's output")
    add(
        "--reference",
        required=True,
        action="append",
        type=Path,
        metavar="FILE",
        help="the reference, as raw text; repeat it for several",
    )
    add("--target-lang", "-t", metavar="LANG", help="the references' language, which chooses BLEU's tokeniser")
    add("--source", type=Path, metavar="FILE", help="lengths are counted on this, and not on the reference")
    add("--lowercase", action="store_true", help="ignore case")
    add(
        "--tokenize",
        choices=TOKENIZERS,
        help="BLEU's tokeniser (default: 13a, or what the language or its script needs)",
    )
    add_json_argument(parser)
    add("--plot", action=Output, type=Path, metavar="IMAGE", help="draw BLEU by length as .png, .pdf or .svg")
    add_progress_argument(parser)


def run(args: argparse.Namespace) -> None:
    from ..analysis.plots import check_format, draw_lines, figure
    from ..analysis.scores import count_steps, evaluate
    from ..analysis.translations import aligned, join_subwords, read_translations, refuse_other_tokenisation
    from ..text.bleu import require_tokenizer

    if args.plot:
        check_format(args.plot)
    first, *others = args.reference
    references = without_blank_end(join_subwords(list(read_lines(first))))
    if not references:
        raise InputError(f"{first} is empty")

    def read(path: Path) -> list[str]:
        return aligned(join_subwords(list(read_lines(path))), path, references, first)

    more, sources = [read(path) for path in others], args.source and read(args.source)
    systems = {str(path): aligned(read_translations(path), path, references, first) for path in args.hypotheses}
    if not args.tokenize:
        for path in args.hypotheses:
            refuse_other_tokenisation(systems[str(path)], path, references, first)
    tokenize = require_tokenizer(references, args.target_lang, args.tokenize)
    with progress_bar("steps", count_steps(len(systems), len(references)), args.no_progress_bar) as bar:
        options = {"lowercase": args.lowercase, "tokenize": tokenize}
        results = evaluate(systems, references, sources, more_references=more, progress=bar.update, **options)

    if args.plot:
        with figure(args.plot, (7, 4.5)) as drawn:
            curves = {system["name"]: system["BLEU by length"] for system in results["systems"]}
            draw_lines(drawn.subplots(), curves, f"words in the {'source' if sources else 'reference'}", "BLEU")
    if args.json:
        write_json(args.json, results)
    if args.json != "-":
        _print_tables(results)


def _print_tables(results: dict[str, Any]) -> None:
    systems, counts = results["systems"], results["sentences by length"]
    formats = {name: ".4f" if name.endswith(" p") else ".2f" for name in ("BLEU", "BLEU p", "chrF", "chrF p")}
    columns = [name for name in formats if name in systems[-1]]
    rows = [[format(one[name], formats[name]) if name in one else "" for name in columns] for one in systems]
    print_table(columns, rows, ["system", *(one["name"] for one in systems)])
    rows = [[f"{score:.2f}" for score in one["BLEU by length"].values()] for one in systems]
    labels = ["words", "sentences", *(one["name"] for one in systems)]
    print_table(list(counts), [list(map(str, counts.values())), *rows], labels)
    for name, signature in results["signatures"].items():
        print(f"{name}|{signature}")
