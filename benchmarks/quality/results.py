"""The paper's form of GTrans against its baselines and variants, the other families, and the Multi30k record.

All of it takes about eight hours of one core. What the store holds is not measured again without --again.
"""

import re
from dataclasses import replace
from functools import partial
from statistics import mean, stdev
from typing import Any

from scipy.stats import ttest_ind

from gtrans_plugin import Translator
from gtrans_plugin.analysis.fusion import GROUPS, KINDS, fusion_weights
from gtrans_plugin.analysis.scores import evaluate
from gtrans_plugin.inference.groups import group_scores

from .. import inputs
from ..paths import RUNS
from ..store import Store
from .experiments import DEEP, SEEDS, Experiment, Scores, open_store, parameter_count, translate_and_score
from .record import PUBLISHED_RECORD, measure_record, training_seconds

_SHORT = """Multi30k de-en with 4,000 subwords and the plain layers, for 500 updates of 2,048 tokens under Muon, with a
    rate that rises to 5e-3 over 100 updates and falls to 0. That is under two epochs, so it shows which model learns
    faster, not which ends higher. No model was tuned. BLEU and chrF are on test 2016, with beam 5."""
_ONE_SEED = "Each row is one seed. Times are processor time, and decoding is of 1,000 sentences."
_SEEDS = """Each p is against post-LN: a seed's from sacreBLEU's paired bootstrap, and the mean's from Welch's t-test.
    ± is the standard deviation."""
TABLES = {
    "paper-form": f"{_SHORT} The width is 128/256, and GTrans has groups of 2. {_ONE_SEED}",
    "paper-variants": f"{_SHORT} Each row changes one thing in the paper's form at 4 + 4 layers. {_ONE_SEED}",
    "paper-deep": f"""{_SHORT} The width is 64/128, and GTrans has groups of 6. The longer runs warm up for 300 updates.
        {_ONE_SEED}""",
    "paper-seeds": f"{_SHORT} The second row is the paper's variant with the best validation BLEU. {_SEEDS}",
    "paper-seeds-longer": f"""These are the runs of the paper's form at 4 + 4 layers on Multi30k de-en, with 1,000
        updates, 300 of them warm-up. {_SEEDS}""",
    "paper-news": """Test BLEU on Global Voices English to Catalan (Softcatalà, CC BY), by the length of the source. The
        models have 4 + 4 plain layers and train on about 19,000 pairs for 5,300 updates, with one seed.""",
    "paper-fusion": """What the paper's form at 4 + 4 layers has learned after 500 updates on Multi30k de-en, as
        `gtrans inspect` shows it.""",
    "families": """Multi30k de-en, test 2016, from the recipes in `examples/` under Adam: 2,800 updates for ByteNet,
        3,400 for the GRU and 1,200 for BART, without its pretraining. Each is its best epoch by validation loss, with
        one seed. Training times are by the clock, on a busy machine.""",
    "record": f"""`examples/record.sh` on Multi30k en-de, test 2016, with one seed on one core: the first even epochs to
        pass 38, 40 and the published {PUBLISHED_RECORD}. BLEU is on the corpus's own lowercased, tokenised text. The
        way to decode was chosen on the validation set.""",
}
MILESTONES = (38, 40, PUBLISHED_RECORD)
BART = RUNS / "bart-tiny/model"
RECIPES = {  # by their folders under runs/
    "bytenet-subwords": ("bytenet", "subwords"),
    "gru": ("gru",),
    **{f"bart-{start}": ("bart_translation", start, str(BART)) for start in ("scratch", "fixed", "tuned")},
}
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


def longer(experiment: Experiment) -> Experiment:
    flags = f"{experiment.flags} --warmup-updates 300"
    return replace(experiment, name=f"longer-{experiment.name}", flags=flags, updates=2 * experiment.updates)


POST_LN = Experiment("post-ln", "--arch admin_tiny --residual post")
GTRANS = Experiment("gtrans", "--arch gtrans_tiny")
ENCODER_ONLY = Experiment("no-decoder-fusion", f"{GTRANS.flags} --decoder-group-type none")
BASELINES = [
    POST_LN,
    Experiment("pre-ln", "--arch admin_tiny --residual pre"),
    Experiment("admin", "--arch admin_tiny --admin-init profile"),
]
VARIANTS = [
    GTRANS,
    Experiment("gtrans-admin", f"{GTRANS.flags} --residual admin"),
    Experiment("no-encoder-fusion", f"{GTRANS.flags} --encoder-group-type none"),
    ENCODER_ONLY,
    Experiment("dense-encoder", f"{GTRANS.flags} --encoder-group-type dense"),
    Experiment("sparse-decoder", f"{GTRANS.flags} --decoder-group-type sparse"),
    Experiment("mixture-loss", f"{GTRANS.flags} --group-loss mixture"),
]
LONGER = [longer(one) for one in (POST_LN, ENCODER_ONLY, GTRANS)]
DEEPER = [
    *(Experiment(f"deep-{one.name}", f"{one.flags} {DEEP}") for one in BASELINES),
    Experiment("deep-gtrans", f"{GTRANS.flags} {DEEP} --encoder-group-layers 6 --decoder-group-layers 6"),
]
DEEPER += [longer(one) for one in DEEPER]
NEWS_SCHEDULE = "--lr 3e-3 --warmup-updates 400 --dropout 0.05"
NEWS = [
    Experiment(f"news-{one.name}", f"{one.flags} {NEWS_SCHEDULE}", is_news=True, updates=5300)
    for one in (POST_LN, GTRANS)
]


def title_of(name: str) -> str:
    """Names a run's model in words. The table that it is in gives its size and corpus."""
    return TITLES[re.sub(r"^(longer-)?(deep-|news-)?", "", name)]


def compare(*experiments: Experiment) -> dict[str, Any]:
    sources, references = experiments[0].text("test")
    return evaluate(
        {one.name: inputs.lines_of(one.finished_folder() / "test") for one in experiments}, references, sources
    )


def compare_seeds(store: Store, *experiments: Experiment) -> list[dict[str, Any]]:
    seeded = [[replace(one, seed=seed) for one in experiments] for seed in SEEDS]
    for same_seed in seeded:
        for one in same_seed:
            one.scores(store)
    return [compare(*same_seed) for same_seed in seeded]


def measure_logit_mix() -> Scores:
    """The weighted loss is the same under both mixes, so one training serves."""
    checkpoint = GTRANS.finished_folder() / "checkpoint_last.pt"
    translator = Translator(GTRANS.data(), checkpoint, model_overrides={"group_mix": "logit"})
    return {split: translate_and_score(translator, *GTRANS.text(split))[1] for split in ("valid", "test")}


def measure_recipe(name: str) -> Scores:
    if name.startswith("bart"):
        inputs.recipe(BART / "model.pt", "bart_pretrain", "multi30k", "--dropout", 0, "--fp32")
    inputs.recipe(RUNS / name / "test.en", *RECIPES[name], "--fp32")
    data, checkpoints = RUNS / name / "data", RUNS / name / "checkpoints"
    return {
        "training seconds": training_seconds(checkpoints / "checkpoint_last.pt"),
        "parameters": parameter_count(data, checkpoints / "checkpoint_best.pt"),
        "test": translate_and_score(Translator(data, checkpoints / "checkpoint_best.pt"), *POST_LN.text("test"))[1],
    }


def measure_fusion() -> dict[str, Any]:
    data, path = GTRANS.data(), GTRANS.finished_folder() / "checkpoint_last.pt"
    weights = fusion_weights(data, path)
    alone, _ = group_scores(data, path, list(weights[GROUPS]), *GTRANS.text("valid"))
    return {kind: weights[kind] for kind in KINDS} | {"validation BLEU by group": alone}


def record_models(store: Store, table: str, heading: str, models: dict[str, Scores]) -> None:
    rows = []
    for title, one in models.items():
        valid, test = f"{one['valid']['BLEU']:.2f}" if "valid" in one else "", one["test"]
        costs = [f"{one['parameters'] / 1e6:.2f}M", one["training seconds"], test["seconds"]]
        rows.append([title, valid, f"{test['BLEU']:.2f}", f"{test['chrF']:.2f}", *costs])
    store.record(table, [heading, "Validation BLEU", "BLEU", "chrF", "Parameters", "Training, s", "Decoding, s"], rows)


def record_seeds(store: Store, table: str, *experiments: Experiment) -> None:
    """Each system has a row. All but the first are followed by their p against the first."""
    seeds = store.measured(table, partial(compare_seeds, store, *experiments))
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
    store.record(table, ["BLEU", *(f"Seed {seed}" for seed in SEEDS), "Mean"], rows)


def record_news(store: Store) -> None:
    for one in NEWS:
        one.scores(store)
    news = store.measured("paper-news", partial(compare, *NEWS))
    counts = news["sentences by length"]
    rows = [["sentences", sum(counts.values()), *counts.values()]]
    for one in news["systems"]:
        rows.append(
            [title_of(one["name"]), *(f"{score:.2f}" for score in [one["BLEU"], *one["BLEU by length"].values()])]
        )
    store.record("paper-news", ["Source words", "All", *counts], rows)


def record_all(store: Store) -> None:
    def titled(*experiments: Experiment) -> dict[str, Scores]:
        return {title_of(one.name): one.scores(store) for one in experiments}

    models = titled(*BASELINES, GTRANS)
    models["GTrans, logit mix"] = GTRANS.scores(store) | store.measured("logit mix", measure_logit_mix)
    record_models(store, "paper-form", "4L-4L", models | titled(VARIANTS[1]))
    record_models(store, "paper-variants", "GTrans with", titled(*VARIANTS[2:]))
    deeper = {f"{title_of(one.name)}, {one.updates:,} updates": one.scores(store) for one in DEEPER}
    record_models(store, "paper-deep", "12L-12L", deeper)
    best = max(VARIANTS, key=lambda variant: variant.scores(store)["valid"]["BLEU"])
    record_seeds(store, "paper-seeds", POST_LN, best)
    record_seeds(store, "paper-seeds-longer", *LONGER)
    record_news(store)

    fusion = store.measured("paper-fusion", measure_fusion)
    rows = [[kind, ", ".join(f"{at}: {value:.2f}" for at, value in one.items())] for kind, one in fusion.items()]
    store.record("paper-fusion", ["Learned", "By layer or group"], rows)
    families = {title_of(name): store.measured(name, partial(measure_recipe, name)) for name in RECIPES}
    record_models(store, "families", "Model", families)

    course = store.measured("record", measure_record)["course"]
    firsts = {next((at for at, point in enumerate(course) if point["BLEU"] >= goal), -1) for goal in MILESTONES}
    points = [course[at] for at in sorted((firsts | {len(course) - 1}) - {-1})]
    rows = [[one["epoch"], one["minutes"], f"{one['BLEU']:.2f}"] for one in points]
    store.record("record", ["Epoch", "Minutes", "BLEU"], rows)


def main() -> None:
    record_all(open_store(__file__, __doc__, TABLES))


if __name__ == "__main__":
    main()
