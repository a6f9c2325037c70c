"""Which Transformers train at which depth: width 64, 400 updates on Multi30k, through fairseq-train.

A run whose results are in the store is not trained again without --again.
"""

import argparse
import math
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import sacrebleu
import torch
from fairseq.checkpoint_utils import load_model_ensemble_and_task

from gtrans_plugin import Translator
from gtrans_plugin.criterions import FusedProbabilityCriterion
from gtrans_plugin.training.launch import Training

from .. import inputs
from ..paths import RUNS
from ..store import Store, markdown

TABLES = {
    "depth": """Multi30k de-en at width 64/128, for 400 updates of 1,024 tokens under Adam, with one seed. Groups have 6
        layers, or 3 and 2 at 6L-6L. A model that ignores its source is run again at half the rate. NLL is on the
        validation set, in bits per token. The next column gives each sentence another one's source: if the two are
        equal, the model is only a language model. The last two are for greedy translations of 200 validation
        sentences."""
}
# Layers and layers in a group, for the encoder and then the decoder. The shallow groups are the paper's.
DEPTHS = {"6L-6L": (6, 3, 6, 2), "24L-18L": (24, 6, 18, 6), "60L-36L": (60, 6, 36, 6)}
MODELS = {
    "post-LN": "--arch admin_tiny --residual post",
    "pre-LN": "--arch admin_tiny --residual pre",
    "GTrans dense": "--arch gtrans_tiny",
    "GTrans sparse": "--arch gtrans_tiny --decoder-group-type sparse",
} | {
    f"{name}, {start}": f"{flags} --admin-init {start}"
    for name, flags in {
        "Admin": "--arch admin_tiny",
        "GTrans + Admin dense": "--arch gtrans_tiny --residual admin",
        "GTrans + Admin sparse": "--arch gtrans_tiny --residual admin --decoder-group-type sparse",
    }.items()
    for start in ("profile", "analytic")
}
SETTINGS = """--encoder-embed-dim 64 --encoder-ffn-embed-dim 128 --share-all-embeddings
    --criterion fused_probability --label-smoothing 0.1 --optimizer fused_adam --adam-betas (0.9,0.98)
    --lr-scheduler inverse_sqrt --warmup-updates 100 --max-tokens 1024 --max-update 400 --num-workers 0
    --distributed-world-size 1 --log-format json --log-interval 10 --no-epoch-checkpoints"""
RATE = 2e-3
TRANSLATED_LINES = 200
# To save time, variants that lost to a sibling at 24L-18L are not run at the greatest depth.
NOT_DEEPEST = {"GTrans sparse", "Admin, profile", "GTrans + Admin dense, profile", "GTrans + Admin sparse, profile"}
CASES = [(depth, model) for depth in DEPTHS for model in MODELS if depth != "60L-36L" or model not in NOT_DEEPEST]


def train(data: Path, folder: Path, depth: str, flags: str) -> dict[str, Any]:
    encoder, encoder_group, decoder, decoder_group = DEPTHS[depth]
    flags += f" --encoder-layers {encoder} --decoder-layers {decoder}"
    if "gtrans_tiny" in flags:
        flags += f" --encoder-group-layers {encoder_group} --decoder-group-layers {decoder_group}"
    training = Training(data, folder, [*SETTINGS.split(), *flags.split()])
    shutil.rmtree(folder, ignore_errors=True)  # an interrupted run starts again
    training.run()
    steps = training.records("train_inner")
    return {key: [step[key] for step in steps] for key in ("num_updates", "nll_loss", "gnorm")}


@torch.no_grad()
def evaluate(data: Path, checkpoint: Path) -> dict[str, Any]:
    """A model that ignores the source has the same loss with other sentences' sources, and one translation."""
    translator = Translator(data, checkpoint, beam=1, max_len_b=40, cpu=True)
    (model,), _, task = load_model_ensemble_and_task([str(checkpoint)], {"data": str(data)})
    model.eval()
    task.load_dataset("valid")
    dataset, criterion = task.dataset("valid"), FusedProbabilityCriterion(task)
    right = wrong = tokens = 0.0
    for indices in dataset.batch_by_size(dataset.sizes[:, 0].argsort(kind="stable"), 2048):
        batch = dataset.collater([dataset[index] for index in indices])
        tokens += batch["ntokens"]
        right += criterion(model, batch)[2]["nll_loss"].item()
        batch["net_input"]["src_tokens"] = batch["net_input"]["src_tokens"].roll(1, dims=0)
        wrong += criterion(model, batch)[2]["nll_loss"].item()

    sources, references = (lines[:TRANSLATED_LINES] for lines in inputs.sentences("val"))
    translations = translator.translate(sources)
    return {
        "bits": right / tokens / math.log(2),
        "bits_wrong_source": wrong / tokens / math.log(2),
        "distinct": len(set(translations)),
        "bleu": sacrebleu.corpus_bleu(translations, [references]).score,
    }


def measure(data: Path, depth: str, model: str, rate: float) -> dict[str, Any]:
    folder = RUNS / "depth" / re.sub(r"\W+", "-", f"{depth} {model} {rate}")
    curves = train(data, folder, depth, f"{MODELS[model]} --lr {rate}")
    return {"depth": depth, "model": model, "rate": rate} | curves | evaluate(data, folder / "checkpoint_last.pt")


def results_of(store: Store, data: Path, depth: str, model: str) -> list[dict[str, Any]]:
    """Gives one run; and if its model ignores the source, one more at half the learning rate."""
    results = []
    for rate in (RATE, RATE / 2):
        results.append(store.measured(f"{depth} {model} at {rate}", partial(measure, data, depth, model, rate)))
        if results[-1]["bits_wrong_source"] - results[-1]["bits"] > 0.01:
            break
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--again", action="store_true", help="repeat the runs whose results are stored, too")
    parser.add_argument("--depths", nargs="+", choices=DEPTHS, default=list(DEPTHS))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    args = parser.parse_args()

    store, data = Store.of(__file__, TABLES, args.again), inputs.multi30k() / "data"
    cases = [(depth, model) for depth, model in CASES if depth in args.depths and model in args.models]
    with ThreadPoolExecutor(args.jobs) as pool:
        results = [result for found in pool.map(lambda case: results_of(store, data, *case), cases) for result in found]
    columns = {
        "Depth": "{depth}",
        "Model": "{model}",
        "Rate": "{rate}",
        "NLL": "{bits:.2f}",
        "With wrong sources": "{bits_wrong_source:.2f}",
        "Distinct": "{distinct}",
        "BLEU": "{bleu:.1f}",
    }
    rows = [[cell.format(**result) for cell in columns.values()] for result in results]
    if cases == CASES:
        store.record("depth", list(columns), rows)
    else:  # a part of the table does not replace the whole
        print(markdown(list(columns), rows))


if __name__ == "__main__":
    main()
