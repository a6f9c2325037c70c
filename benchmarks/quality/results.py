"""What the paper's form of GTrans learns to fuse, the other families, and the Multi30k record.

All of it takes about four hours of one core. What the store holds is not measured again without --again.
"""

from functools import partial
from typing import Any

from gtrans_plugin import Translator
from gtrans_plugin.analysis.fusion import GROUPS, KINDS, fusion_weights
from gtrans_plugin.inference.groups import group_scores

from .. import inputs
from ..paths import RUNS
from ..store import Store
from . import grids
from .experiments import Scores, open_store, parameter_count, translate_and_score
from .record import PUBLISHED_RECORD, measure_record, training_seconds

TABLES = {
    "paper-fusion": """What the paper's form at 4 + 4 layers has learned after 500 updates on Multi30k de-en, as
        `gtrans inspect` shows it.""",
    "families": """Multi30k de-en, test 2016, from the recipes in `examples/` under Adam: 2,800 updates for ByteNet,
        3,400 for the GRU and 1,200 for BART, without its pretraining. Each is its best epoch by validation loss, with
        one seed. Training times are by the clock, on a busy machine.""",
    "record": f"""`examples/record.sh` on Multi30k en-de, test 2016, with one seed on one core: its last epoch, and
        of every sixth the first to pass 38, 40 and the published {PUBLISHED_RECORD}. BLEU is on the corpus's own
        lowercased, tokenised text. The way to decode was chosen on the validation set.""",
}
MILESTONES = (38, 40, PUBLISHED_RECORD)
BART = RUNS / "bart-tiny/model"
RECIPES = {  # by their folders under runs/
    "bytenet-subwords": ("bytenet", "subwords"),
    "gru": ("gru",),
    **{f"bart-{start}": ("bart_translation", start, str(BART)) for start in ("scratch", "fixed", "tuned")},
}
TITLES = {
    "bytenet-subwords": "ByteNet, on subwords",
    "gru": "GRU encoder-decoder",
    "bart-scratch": "BART's translator, not pretrained",
    "bart-fixed": "BART's translator, first step",
    "bart-tuned": "BART's translator, both steps",
}


def measure_recipe(name: str) -> Scores:
    if name.startswith("bart"):
        inputs.recipe(BART / "model.pt", "bart_pretrain", "multi30k", "--dropout", 0, "--fp32")
    inputs.recipe(RUNS / name / "test.en", *RECIPES[name], "--fp32")
    data, checkpoints = RUNS / name / "data", RUNS / name / "checkpoints"
    translator = Translator(data, checkpoints / "checkpoint_best.pt")
    return {
        "training seconds": training_seconds(checkpoints / "checkpoint_last.pt"),
        "parameters": parameter_count(data, checkpoints / "checkpoint_best.pt"),
        "test": translate_and_score(translator, *inputs.sentences("test_2016_flickr"))[1],
    }


def measure_fusion() -> dict[str, Any]:
    data, path = inputs.multi30k() / "data", grids.run_folder("paper-form", "GTrans") / "checkpoint_last.pt"
    weights = fusion_weights(data, path)
    alone, _ = group_scores(data, path, list(weights[GROUPS]), *inputs.sentences("val"))
    return {kind: weights[kind] for kind in KINDS} | {"validation BLEU by group": alone}


def record_models(store: Store, table: str, heading: str, models: dict[str, Scores]) -> None:
    rows = []
    for title, one in models.items():
        valid, test = f"{one['valid']['BLEU']:.2f}" if "valid" in one else "", one["test"]
        costs = [f"{one['parameters'] / 1e6:.2f}M", one["training seconds"], test["seconds"]]
        rows.append([title, valid, f"{test['BLEU']:.2f}", f"{test['chrF']:.2f}", *costs])
    store.record(table, [heading, "Validation BLEU", "BLEU", "chrF", "Parameters", "Training, s", "Decoding, s"], rows)


def record_all(store: Store) -> None:
    fusion = store.measured("paper-fusion", measure_fusion)
    rows = [[kind, ", ".join(f"{at}: {value:.2f}" for at, value in one.items())] for kind, one in fusion.items()]
    store.record("paper-fusion", ["Learned", "By layer or group"], rows)
    families = {TITLES[name]: store.measured(name, partial(measure_recipe, name)) for name in RECIPES}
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
