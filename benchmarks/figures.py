"""The docs' figures, drawn from the store. Each function tells whether the store had what it needs."""

from pathlib import Path

from gtrans_plugin.analysis.plots import draw_lines, figure

from .quality import depth
from .quality.record import PUBLISHED_RECORD
from .store import RESULTS, read, tables_in


def draw_record(path: Path) -> bool:
    course = read(RESULTS / "quality/results.json")["measurements"]["record"]["figures"]["course"]
    with figure(path, (7, 3.4)) as drawn:
        axes = drawn.subplots()
        curve = {point["minutes"]: point["BLEU"] for point in course}
        draw_lines(axes, {"examples/record.sh": curve}, "minutes on one CPU core", "BLEU, Multi30k en-de test 2016")
        axes.axhline(PUBLISHED_RECORD, color="grey", linestyle="--")
        axes.annotate(f"published Transformer-Tiny, {PUBLISHED_RECORD}", (2, PUBLISHED_RECORD + 0.2), color="grey")
        axes.set(xlim=(0, None), ylim=(30, 43))
        axes.get_legend().set_loc("lower right")
    return True


def draw_length(path: Path) -> bool:
    table = tables_in(RESULTS / "speed/length.json")["length"]
    lengths = [int(length) for length in table.header[1:-1]]
    curves = {name: dict(zip(lengths, map(float, times), strict=True)) for name, *times, _ in table.rows}
    with figure(path, (6.5, 4)) as drawn:
        axes = drawn.subplots()
        draw_lines(axes, curves, "tokens in the source and in the output", "milliseconds per token")
        axes.set_ylim(bottom=0)
    return True


def draw_depth(path: Path) -> bool:
    runs = [one["figures"] for one in read(RESULTS / "quality/depth.json")["measurements"].values()]
    if not {(run["depth"], run["model"]) for run in runs} >= set(depth.CASES):
        return False
    with figure(path, (10, 5.4)) as drawn:
        axes = drawn.subplots(2, len(depth.DEPTHS), sharex=True, sharey="row")
        for run in runs:
            loss, norm = axes[:, list(depth.DEPTHS).index(run["depth"])]
            line, label = ("-", run["model"]) if run["rate"] == depth.RATE else (":", None)
            style = {"color": f"C{list(depth.MODELS).index(run['model'])}", "linestyle": line, "linewidth": 1.2}
            loss.plot(run["num_updates"], run["nll_loss"], label=label, **style)
            norm.semilogy(run["num_updates"], run["gnorm"], **style)
            loss.set_title(run["depth"])
            norm.set_xlabel("update")
        axes[0, 0].set_ylabel("training NLL (bits per token)")
        axes[1, 0].set_ylabel("gradient norm")
        legend = axes[0, 0].get_legend_handles_labels()
        drawn.legend(*legend, loc="outside lower center", ncols=4, title="dotted: half the rate")
    return True


FIGURES = {"record.png": draw_record, "length.png": draw_length, "depth.png": draw_depth}
