"""Show a Transformer's attention and states for a sentence, or GTrans's fusion weights and each group's BLEU."""

import argparse
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..inference.options import Reading
from ..text.lines import read_aligned
from .options import add_model_arguments, count, print_table, reading_options
from .outputs import Output, add_json_argument, write_json

PAGE = ".html"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser, nargs="+", help="one or more checkpoints of a run, if MODEL is its data folder")
    Reading.add_flags(parser)
    add = parser.add_argument
    add("--sentence", metavar="TEXT", help="show what happens inside the model as it translates this")
    add("--translation", metavar="TEXT", help="follow this translation of it (default: the model's own)")
    add("--layer", type=count, metavar="N", help="draw each head of this layer, from 1 (default: each layer's mean)")
    add("--source", type=Path, metavar="FILE", help="text for the latest checkpoint to translate with each group")
    add("--reference", type=Path, metavar="FILE", help="its reference translation")
    add_json_argument(parser)
    add("--plot", action=Output, type=Path, metavar="FILE", help="draw them as .png, .pdf or .svg; a sentence as .html")


def run(args: argparse.Namespace) -> None:
    if args.sentence is not None:
        _inspect_sentence(args)
    elif args.translation is not None or args.layer:
        raise InputError("--translation and --layer have no use without --sentence")
    else:
        _inspect_fusion(args)


def _inspect_sentence(args: argparse.Namespace) -> None:
    if args.source or args.reference or len(args.path or ()) > 1:
        raise InputError("--sentence takes one checkpoint, and no --source or --reference")
    if args.layer and not args.plot:
        raise InputError("--layer has no use without --plot")
    from ..analysis import heatmaps, plots
    from ..inference.inspector import Inspector

    if args.plot and args.plot.suffix.lower() not in (*plots.FORMATS, PAGE):
        raise InputError(f"--plot {args.plot} must end in {', '.join(plots.FORMATS)} or {PAGE}")
    inside = Inspector(args.data, args.path, **reading_options(args)).inspect(args.sentence, args.translation)
    if args.plot:
        write = heatmaps.write_page if args.plot.suffix.lower() == PAGE else heatmaps.draw_picture
        write(args.plot, [args.sentence, inside.translation], heatmaps.sections_of(inside, args.layer))
    if args.json:
        write_json(args.json, {name: _plain(value) for name, value in vars(inside).items()})
    if args.json != "-":
        _print_tokens(inside)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _print_tokens(inside: Any) -> None:
    """Gives each token's probability, and the source token that the last layer attends to most."""
    rows, labels = [[f"{share:.3f}"] for share in inside.log_probs.exp().tolist()], inside.target_tokens
    if inside.cross_attention is not None:
        places = inside.cross_attention[-1].mean(dim=0).argmax(dim=1).tolist()
        labels = [f"{token}  <-  {inside.source_tokens[place]}" for token, place in zip(labels, places, strict=True)]
    print_table(["P"], rows, [inside.translation, *labels])


def _inspect_fusion(args: argparse.Namespace) -> None:
    from ..analysis.fusion import GROUPS, KINDS, fusion_weights
    from ..analysis.plots import check_format
    from ..inference.groups import group_scores
    from ..loading.models import locate

    if bool(args.source) != bool(args.reference):
        raise InputError("--source and --reference go together")
    if args.plot:
        check_format(args.plot)
    text = [list(side) for side in zip(*read_aligned(args.source, args.reference), strict=True)] if args.source else []
    course = [fusion_weights(args.data, path) for path in locate(args.data, args.path)[1]]
    course.sort(key=lambda point: point["updates"])
    latest = course[-1]
    for point in course:
        if any(point[kind].keys() != latest[kind].keys() for kind in KINDS):
            raise InputError(f"{point['checkpoint']} and {latest['checkpoint']} have different groups")

    results: dict[str, Any] = {"checkpoints": course}
    if text:
        options = reading_options(args)
        results["BLEU"], results["signature"] = group_scores(
            args.data, args.path and Path(latest["checkpoint"]), list(latest[GROUPS]), text[0], text[1], **options
        )
    if args.json:
        write_json(args.json, results)
    kinds = [kind for kind in KINDS if latest[kind]]
    if args.json != "-":
        _print_tables(results, kinds)
    if args.plot:
        _draw(args.plot, results, kinds)


def _print_tables(results: dict[str, Any], kinds: list[str]) -> None:
    course = results["checkpoints"]
    for kind in kinds:
        rows = [[str(point["updates"]), *(f"{weight:.3f}" for weight in point[kind].values())] for point in course]
        print_table(["updates", *map(str, course[0][kind])], rows, [kind, *(point["checkpoint"] for point in course)])
    if scores := results.get("BLEU"):
        print_table(list(scores), [[f"{x:.2f}" for x in scores.values()]], ["groups", f"BLEU|{results['signature']}"])


def _draw(path: Path, results: dict[str, Any], kinds: list[str]) -> None:
    from ..analysis.plots import draw_lines, figure

    course, scores = results["checkpoints"], results.get("BLEU")
    panels = len(kinds) + bool(scores)
    with figure(path, (4 * panels, 3.5)) as drawn:
        row = drawn.subplots(1, panels, squeeze=False)[0]
        for axes, kind in zip(row, kinds, strict=False):
            curves = {str(one): {point["updates"]: point[kind][one] for point in course} for one in course[0][kind]}
            draw_lines(axes, curves, "updates", kind)
        if scores:
            row[-1].bar_label(row[-1].bar(list(scores), list(scores.values())))
            row[-1].set(xlabel="decoder groups", ylabel="BLEU")
