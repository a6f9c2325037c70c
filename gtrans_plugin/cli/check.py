"""Tell what is wrong with a parallel corpus, by kind and line, and write a clean one."""

import argparse
import csv
import io
import json
import math
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..corpus.rows import format_suffix
from ..errors import InputError
from ..files import check_outputs
from ..files.rules import STANDARD_OUTPUT
from .outputs import Destination, Output, open_output, write_json
from .prepare import language
from .progress import add_progress_argument, progress_bar

if TYPE_CHECKING:
    from ..inference.scorer import Scorer

WRITTEN_FORMATS = (".tsv", ".csv", ".jsonl")
OTHER_FORMATS = (".tmx", ".po", ".mo", ".xlf", ".xliff", ".json", ".ndjson", ".txt", ".xlsx", ".gz")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "corpora",
        nargs="+",
        metavar="CORPUS",
        help="a prefix P of P.LANG, or a TSV, CSV, JSON, TMX, PO, MO or XLIFF file",
    )
    add("--source-lang", "-s", required=True, type=language, metavar="LANG", help="the source's language")
    add("--target-lang", "-t", required=True, type=language, metavar="LANG", help="the target's language")
    add("--columns", metavar="A,B", help="a table's source and target columns, by name or by number from 1")
    add("--model", type=Path, metavar="MODEL", help="a model folder that also scores each pair")
    add("--cpu", action="store_true", help="do not use a GPU for --model")
    add(
        "--output",
        action=Destination,
        metavar="CLEAN",
        help="write the clean corpus: a prefix, or a .tsv, .csv or .jsonl file",
    )
    add("--json", action=Output, metavar="F", help="write every finding with its lines, and the model's scores")
    add("--trust-corpus", action="store_true", help="keep a corpus that looks swapped or shifted as a whole as it is")
    add_progress_argument(parser)


def run(args: argparse.Namespace) -> None:
    from ..corpus.checks.corpus import check_corpora
    from ..corpus.checks.findings import DROPPED, has
    from ..corpus.checks.report import as_json, report_lines
    from ..corpus.checks.scores import mark_low_scores, score_gains
    from ..corpus.formats import corpus_files, describe_corpus, refuse_idle_columns

    languages = args.source_lang, args.target_lang
    inputs = [corpus_files(corpus, languages) for corpus in args.corpora]
    refuse_idle_columns(args.columns, inputs)
    if args.cpu and not args.model:
        raise InputError("--cpu has no use without --model")
    outputs = _output_names(args.output, languages) if args.output else []
    named = dict(zip(("--output", "the target of --output"), outputs, strict=False)) | {"--json": args.json}
    paths = {flag: STANDARD_OUTPUT if name == "-" else Path(name) for flag, name in named.items() if name}
    check_outputs(paths, [*(path for files in inputs for path in files), args.model])
    say = partial(print, file=sys.stderr if STANDARD_OUTPUT in paths.values() else sys.stdout)
    for corpus, files in zip(args.corpora, inputs, strict=True):
        if all(map(Path.is_file, files)):  # a pipe can be read only once
            say(describe_corpus(corpus, languages, args.columns), end="\n\n", flush=True)
    scorer = _load_scorer(args) if args.model else None

    with ExitStack() as stack:
        with progress_bar("pairs", hidden=args.no_progress_bar) as bar:
            checked = stack.enter_context(check_corpora(args.corpora, languages, args.columns, progress=bar.update))
        for part in checked.parts if args.trust_corpus else ():
            checked.trust(part)
        checked.mark_ratios_and_duplicates()
        gains = None
        if scorer:
            with progress_bar("pairs", int((~has(checked.findings, DROPPED)).sum()), args.no_progress_bar) as bar:
                gains = score_gains(checked, partial(_per_token, scorer), bar.update)
            if not mark_low_scores(checked, gains):
                say(f"{args.model} understands too little of this text to judge it, so no pair is dropped by its score")
        say(*report_lines(checked), sep="\n")
        if args.json:
            write_json(args.json, as_json(checked, gains))
        if outputs:
            is_dropped = has(checked.findings, DROPPED)
            if is_dropped.all():
                raise InputError(f"no pair is left to write to {args.output}")
            kept = (pair[:2] for pair, dropped in zip(checked.pairs(), is_dropped, strict=True) if not dropped)
            _write_corpus(kept, outputs, languages)
            say(f"wrote {' and '.join(outputs)}")


def _load_scorer(args: argparse.Namespace) -> "Scorer":
    from ..inference.scorer import Scorer

    scorer = Scorer(args.model, cpu=args.cpu, source_lang=args.source_lang, target_lang=args.target_lang)
    if not scorer.reads_source:
        raise InputError(f"--model {args.model} is a language model; give a translation model")
    return scorer


def _per_token(scorer: "Scorer", targets: Sequence[str], sources: Sequence[str]) -> list[float]:
    rows = [row for row, pair in enumerate(zip(targets, sources, strict=True)) if scorer.fits(*pair)]
    fitting = [targets[row] for row in rows]
    totals = scorer.log_probs(fitting, [sources[row] for row in rows]) if rows else []
    scores = [math.nan] * len(targets)
    for row, total, ids in zip(rows, totals, scorer.target.encode(fitting), strict=True):
        scores[row] = total / len(ids)
    return scores


def _output_names(output: str, languages: tuple[str, str]) -> list[str]:
    if format_suffix(Path(output)) in WRITTEN_FORMATS or output == "-":
        return [output]
    if Path(output).suffix.lower() in OTHER_FORMATS or output.endswith("/"):
        raise InputError(f"--output {output} must be a prefix, or a name that ends in {', '.join(WRITTEN_FORMATS)}")
    return [f"{output}.{one}" for one in languages]


def _write_corpus(pairs: Iterable[Sequence[str]], names: list[str], languages: tuple[str, str]) -> None:
    suffix = format_suffix(Path(names[0]))
    with ExitStack() as stack:
        files = [io.TextIOWrapper(stack.enter_context(open_output(name)), "utf-8", newline="") for name in names]
        if len(files) == 2:
            for pair in pairs:
                for file, text in zip(files, pair, strict=True):
                    file.write(f"{text}\n")
        elif suffix == ".jsonl":
            records = (dict(zip(languages, pair, strict=True)) for pair in pairs)
            files[0].writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
        else:
            table = csv.writer(files[0], csv.excel if suffix == ".csv" else csv.excel_tab, lineterminator="\n")
            table.writerow(languages)
            table.writerows(pairs)
        for file in files:
            file.detach()
