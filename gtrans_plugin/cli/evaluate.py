"""Score translations with sacreBLEU, over several runs of a system too, and test the differences between systems."""

import argparse
from pathlib import Path
from typing import Any

from ..analysis.metrics import METRICS, USUAL_METRICS
from ..errors import InputError
from ..text.lines import read_lines, without_blank_end
from .options import print_table
from .outputs import Output, add_json_argument, open_output, write_json
from .progress import add_progress_argument, progress_bar

TOKENIZERS = ("13a", "intl", "zh", "ja-mecab", "ko-mecab", "char", "none", "spm", "flores101", "flores200", "spBLEU-1K")


class SystemRuns(argparse.Action):
    """Collects each system's files. `run_files` lists them all, so that no output may replace one."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, words: Any, flag: str | None = None
    ) -> None:
        name, files, systems = words[0], list(map(Path, words[1:])), namespace.system or {}
        if not files:
            parser.error(f"--system takes a name and then its runs' files, but {name!r} has no file after it")
        if name in systems:
            parser.error(f"--system {name!r} is given twice; put all its files after one name")
        namespace.system = systems | {name: files}
        namespace.run_files = [path for runs in namespace.system.values() for path in runs]


def metric(name: str) -> str:
    return next((known for known in METRICS if known.lower() == name.lower()), name)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("hypotheses", nargs="*", type=Path, metavar="HYPOTHESES", help="plain text, or fairseq-generate's output")
    add(
        "--system",
        action=SystemRuns,
        nargs="+",
        metavar="NAME FILE",
        help="a system's name, and the hypotheses of each of its runs; repeat it for each system",
    )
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
    add(
        "--metrics",
        nargs="+",
        type=metric,
        choices=METRICS,
        help=f"the metrics to report (default: {' '.join(USUAL_METRICS)})",
    )
    add("--lowercase", action="store_true", help="ignore case")
    add(
        "--tokenize",
        choices=TOKENIZERS,
        help="BLEU's tokeniser (default: 13a, or what the language or its script needs)",
    )
    add_json_argument(parser)
    add("--markdown", action=Output, metavar="FILE", help="write the table of scores in Markdown; - prints only that")
    add("--latex", action=Output, metavar="FILE", help="write the table of scores in LaTeX; - prints only that")
    add("--plot", action=Output, type=Path, metavar="IMAGE", help="draw BLEU by length as .png, .pdf or .svg")
    add_progress_argument(parser)


def run(args: argparse.Namespace) -> None:
    from ..analysis.plots import check_format, draw_lines, figure
    from ..analysis.scores import count_steps, evaluate_runs
    from ..analysis.tables import score_table, visible
    from ..analysis.translations import aligned, join_subwords, read_translations, refuse_other_tokenisation
    from ..text.bleu import require_tokenizer

    files, metrics = _files_by_system(args), list(dict.fromkeys(args.metrics or USUAL_METRICS))
    printed = [f"--{name}" for name in ("json", "markdown", "latex") if getattr(args, name) == "-"]
    if printed[1:]:
        raise InputError(f"{printed[0]} and {printed[1]} cannot both go to standard output; give one a file")
    if args.plot:
        check_format(args.plot)
    first, *others = args.reference
    references = without_blank_end(join_subwords(list(read_lines(first))))
    if not references:
        raise InputError(f"{first} is empty")

    def read(path: Path) -> list[str]:
        return aligned(join_subwords(list(read_lines(path))), path, references, first)

    more, sources = [read(path) for path in others], args.source and read(args.source)
    runs = {
        path: aligned(read_translations(path), path, references, first) for paths in files.values() for path in paths
    }
    for path, lines in () if args.tokenize else runs.items():
        refuse_other_tokenisation(lines, path, references, first)
    tokenize = require_tokenizer(references, args.target_lang, args.tokenize)
    systems = {name: [runs[path] for path in paths] for name, paths in files.items()}
    steps = count_steps(len(systems), len(references), sum(map(len, systems.values())), metrics)
    with progress_bar("steps", steps, args.no_progress_bar) as bar:
        options = {"lowercase": args.lowercase, "tokenize": tokenize, "metrics": metrics}
        results = evaluate_runs(systems, references, sources, more_references=more, progress=bar.update, **options)

    if args.plot:
        with figure(args.plot, (7, 4.5)) as drawn:
            curves = {system["name"]: system["BLEU by length"] for system in results["systems"]}
            draw_lines(drawn.subplots(), curves, f"words in the {'source' if sources else 'reference'}", "BLEU")
    if args.json:
        write_json(args.json, results)
    table = score_table(results)
    for name, written in ((args.markdown, table.markdown), (args.latex, table.latex)):
        if name:
            with open_output(name) as output:
                output.write(written().encode())
    if not printed:
        _print_tables(results, list(map(visible, table.notes)))


def _files_by_system(args: argparse.Namespace) -> dict[str, list[Path]]:
    """A file that is given alone is a system of one run, under the file's name."""
    files = {str(path): [path] for path in args.hypotheses}
    for name, paths in (args.system or {}).items():
        if name in files:
            raise InputError(f"--system {name!r} has the name of a file that is scored too; choose another name")
        if len({path.resolve() for path in paths}) < len(paths):
            raise InputError(f"--system {name!r} has one file twice, which would hide how much its runs differ")
        files[name] = paths
    if not files:
        raise InputError("give a file of hypotheses, or --system with a name and its files")
    return files


def _print_tables(results: dict[str, Any], notes: list[str]) -> None:
    systems, counts = results["systems"], results["sentences by length"]
    formats = {"runs": "d"} if any(one["runs"] > 1 for one in systems) else {}
    for name in results["signatures"]:
        formats |= {name: ".2f", f"{name} sd": ".2f", f"{name} p": ".4f"}
    widths = {name: len(name) + 2 for name in formats if any(name in one for one in systems)}
    rows = [
        [(format(one[name], formats[name]) if name in one else "").rjust(width) for name, width in widths.items()]
        for one in systems
    ]
    print_table([f"  {name}" for name in widths], rows, ["system", *(one["name"] for one in systems)])
    rows = [[f"{score:.2f}" for score in one["BLEU by length"].values()] for one in systems]
    labels = ["words", "sentences", *(one["name"] for one in systems)]
    print_table(list(counts), [list(map(str, counts.values())), *rows], labels)
    for name, signature in results["signatures"].items():
        print(f"{name}|{signature}")
    if "runs" in formats:
        print(*notes, sep="\n")
