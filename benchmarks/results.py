"""The tables of docs/results.md. The scores behind them go to benchmarks/results.json, and the plot to docs/."""

import argparse
import json
import re
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from experiments import (
    BASELINES,
    DEEPER,
    GTRANS,
    LONGER,
    NEWS,
    POST_LN,
    VARIANTS,
    Experiment,
    all_experiments,
    best_variant,
    parameter_count,
    run_all,
    translate_and_score,
    with_seeds,
)
from record import measure_record, training_seconds
from scipy.stats import ttest_ind
from tables import print_table

from gtrans_plugin import Translator
from gtrans_plugin.analysis.fusion import GROUPS, KINDS, fusion_weights
from gtrans_plugin.analysis.plots import draw_lines, figure
from gtrans_plugin.analysis.scores import evaluate
from gtrans_plugin.files import staging_file
from gtrans_plugin.inference.groups import group_scores
from gtrans_plugin.text.lines import read_lines

ROOT = Path(__file__).parents[1]
RECIPES = ("bytenet-subwords", "gru", "bart-scratch", "bart-fixed", "bart-tuned")  # trained by examples/
PUBLISHED_RECORD = 41.02
MILESTONES = (38, 40, PUBLISHED_RECORD)
TITLES = {
    "post-ln": "post-LN",
    "pre-ln": "pre-LN",
    "admin": "Admin",
    "gtrans": "GTrans",
    "gtrans-admin": "GTrans with Admin",
    "no-encoder-fusion": "decoder fusion alone",
    "no-decoder-fusion": "encoder fusion alone",
    "dense-encoder": "dense encoder groups",
    "sparse-decoder": "sparse decoder groups",
    "mixture-loss": "the mixture's loss",
    "bytenet-subwords": "ByteNet, on subwords",
    "gru": "GRU encoder-decoder",
    "bart-scratch": "BART's translator, not pretrained",
    "bart-fixed": "BART's translator, first step",
    "bart-tuned": "BART's translator, both steps",
}


def title_of(name: str) -> str:
    """A run's model in words. The table that it is in gives its size and corpus."""
    return TITLES[re.sub(r"^(longer-)?(deep-|news-)?", "", name)]


def compare(runs: Path, *experiments: Experiment) -> dict[str, Any]:
    sources, references = experiments[0].text(runs, "test")
    systems = {one.name: list(read_lines(one.folder(runs) / "test")) for one in experiments}
    return evaluate(systems, references, sources)


def compare_seeds(runs: Path, *experiments: Experiment) -> list[dict[str, Any]]:
    return [compare(runs, *same_seed) for same_seed in zip(*map(with_seeds, experiments), strict=True)]


def measure_recipe(runs: Path, name: str) -> dict[str, Any]:
    checkpoints = runs / name / "checkpoints"
    translator = Translator(runs / name / "data", checkpoints / "checkpoint_best.pt")
    _, scores = translate_and_score(translator, *POST_LN.text(runs, "test"))
    return {
        "training seconds": training_seconds(checkpoints / "checkpoint_last.pt"),
        "parameters": parameter_count(translator),
        "test": scores,
    }


def measure_fusion(runs: Path) -> dict[str, Any]:
    data, path = runs / "multi30k/data", GTRANS.folder(runs) / "checkpoint_last.pt"
    weights = fusion_weights(data, path)
    sources, references = GTRANS.text(runs, "valid")
    alone, _ = group_scores(data, path, list(weights[GROUPS]), sources, references)
    return {kind: weights[kind] for kind in KINDS} | {"validation BLEU by group": alone}


def kept(path: Path, measure: Callable[..., Any], *args: Any) -> Any:
    """What `measure` gave in an earlier run, or else gives now."""
    if not path.exists():
        text = json.dumps(measure(*args))
        with staging_file(path) as staged:
            staged.write_text(text)
    return json.loads(path.read_text())


def collect(runs: Path) -> dict[str, Any]:
    experiments = chain.from_iterable(all_experiments(runs))
    folder = runs / "results"
    return {
        "runs": {one.key: {"flags": one.flags, **one.scores(runs)} for one in experiments},
        "recipes": {name: kept(folder / f"{name}.json", measure_recipe, runs, name) for name in RECIPES},
        "seeds": compare_seeds(runs, POST_LN, best_variant(runs)),
        "longer seeds": compare_seeds(runs, *LONGER),
        "news": compare(runs, *NEWS),
        "fusion": kept(folder / "fusion.json", measure_fusion, runs),
        "record": kept(folder / "record.json", measure_record, runs / "record"),
    }


def print_models(title: str, names: list[str], scores: dict[str, Any]) -> None:
    rows = []
    for name in names:
        one = scores[name]
        for mix in ("", ", logit mix"):
            if test := one.get(f"test{mix}"):
                valid = f"{one[f'valid{mix}']['BLEU']:.2f}" if "valid" in one else ""
                costs = [f"{one['parameters'] / 1e6:.2f}M", one["training seconds"], test["seconds"]]
                budget = {"deep": ", 500 updates", "longer": ", 1,000 updates"}.get(name.partition("-")[0], "")
                rows.append(
                    [title_of(name) + budget + mix, valid, f"{test['BLEU']:.2f}", f"{test['chrF']:.2f}", *costs]
                )
    print_table([title, "Validation BLEU", "BLEU", "chrF", "Parameters", "Training, s", "Decoding, s"], rows)


def print_seeds(seeds: list[dict[str, Any]]) -> None:
    """A row for each system. All but the first are followed by their p against the first."""
    baseline = [seed["systems"][0]["BLEU"] for seed in seeds]
    rows = []
    for at, system in enumerate(zip(*(seed["systems"] for seed in seeds), strict=True)):
        each = [one["BLEU"] for one in system]
        rows.append(
            [title_of(system[0]["name"]), *(f"{score:.2f}" for score in each), f"{mean(each):.2f} ± {stdev(each):.2f}"]
        )
        if at:
            over_seeds = ttest_ind(baseline, each, equal_var=False).pvalue
            rows.append(["p", *(f"{one['BLEU p']:.3f}" for one in system), f"{over_seeds:.3f}"])
    print_table(["BLEU", *(f"Seed {seed}" for seed in range(1, len(seeds) + 1)), "Mean"], rows)


def print_lengths(news: dict[str, Any]) -> None:
    counts = news["sentences by length"]
    rows = [
        [title_of(one["name"]), *(f"{score:.2f}" for score in [one["BLEU"], *one["BLEU by length"].values()])]
        for one in news["systems"]
    ]
    print_table(["Source words", "All", *counts], [["sentences", sum(counts.values()), *counts.values()], *rows])


def print_tables(results: dict[str, Any]) -> None:
    first_seed = {name.removesuffix(".1"): scores for name, scores in results["runs"].items()}
    tables = {"4L-4L": [*BASELINES, *VARIANTS[:2]], "GTrans with": VARIANTS[2:], "12L-12L": DEEPER}
    for title, experiments in tables.items():
        print_models(title, [one.name for one in experiments], first_seed)
    print_models("Model", list(RECIPES), results["recipes"])
    print_seeds(results["seeds"])
    print_seeds(results["longer seeds"])
    print_lengths(results["news"])
    course = results["record"]["course"]
    firsts = {next((at for at, point in enumerate(course) if point["BLEU"] >= goal), -1) for goal in MILESTONES}
    points = [course[at] for at in sorted((firsts | {len(course) - 1}) - {-1})]
    print_table(["Epoch", "Minutes", "BLEU"], [[one["epoch"], one["minutes"], f"{one['BLEU']:.2f}"] for one in points])


def draw_record(course: list[dict[str, Any]], path: Path) -> None:
    with figure(path, (7, 3.4)) as drawn:
        axes = drawn.subplots()
        curve = {point["minutes"]: point["BLEU"] for point in course}
        draw_lines(axes, {"examples/record.sh": curve}, "minutes on one CPU core", "BLEU, Multi30k en-de test 2016")
        axes.axhline(PUBLISHED_RECORD, color="grey", linestyle="--")
        axes.annotate(f"published Transformer-Tiny, {PUBLISHED_RECORD}", (2, PUBLISHED_RECORD + 0.2), color="grey")
        axes.set(xlim=(0, None), ylim=(30, 43))
        axes.get_legend().set_loc("lower right")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    runs = parser.parse_args().runs
    run_all(runs)
    results = collect(runs)
    (ROOT / "benchmarks/results.json").write_text(json.dumps(results, indent=1) + "\n")
    draw_record(results["record"]["course"], ROOT / "docs/record.png")
    print_tables(results)


if __name__ == "__main__":
    main()
