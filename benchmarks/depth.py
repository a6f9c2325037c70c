"""Which Transformers train at which depth: width 64, 400 updates on Multi30k, through fairseq-train.

Finished runs are kept, so the script resumes. It prints the table, and draws the plot, of docs/deep-models.md.
"""

import argparse
import json
import math
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import sacrebleu
import torch
from tables import print_table

from gtrans_plugin import Translator
from gtrans_plugin.criterions import FusedProbabilityCriterion
from gtrans_plugin.training.launch import Training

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


def train(data: Path, folder: Path, depth: str, flags: str) -> dict[str, Any]:
    encoder, encoder_group, decoder, decoder_group = DEPTHS[depth]
    flags += f" --encoder-layers {encoder} --decoder-layers {decoder}"
    if "gtrans_tiny" in flags:
        flags += f" --encoder-group-layers {encoder_group} --decoder-group-layers {decoder_group}"
    training = Training(data, folder, [*SETTINGS.split(), *flags.split()])
    for stale in (*folder.glob("checkpoint*.pt"), training.log):  # an interrupted run starts again
        stale.unlink(missing_ok=True)
    training.run()
    steps = training.records("train_inner")
    return {key: [step[key] for step in steps] for key in ("num_updates", "nll_loss", "gnorm")}


@torch.no_grad()
def evaluate(corpus: Path, checkpoint: Path) -> dict[str, Any]:
    """A model that ignores the source has the same loss with other sentences' sources, and one translation."""
    translator = Translator(corpus / "data", checkpoint, beam=1, max_len_b=40, cpu=True)
    task, model = translator.task, translator.models[0]
    task.load_dataset("valid")
    dataset, criterion = task.dataset("valid"), FusedProbabilityCriterion(task)
    right = wrong = tokens = 0.0
    for indices in dataset.batch_by_size(dataset.sizes[:, 0].argsort(kind="stable"), 2048):
        batch = dataset.collater([dataset[index] for index in indices])
        tokens += batch["ntokens"]
        right += criterion(model, batch)[2]["nll_loss"].item()
        batch["net_input"]["src_tokens"] = batch["net_input"]["src_tokens"].roll(1, dims=0)
        wrong += criterion(model, batch)[2]["nll_loss"].item()

    sources, references = (
        (corpus / "text" / name).read_text("utf-8").splitlines()[:TRANSLATED_LINES] for name in ("val.de", "val.en")
    )
    translations = translator.translate(sources)
    return {
        "bits": right / tokens / math.log(2),
        "bits_wrong_source": wrong / tokens / math.log(2),
        "distinct": len(set(translations)),
        "bleu": sacrebleu.corpus_bleu(translations, [references]).score,
    }


def results_of(runs: Path, depth: str, model: str) -> list[dict[str, Any]]:
    """One run; and if its model ignores the source, one more at half the learning rate."""
    results = []
    for rate, suffix in ((RATE, ""), (RATE / 2, " halved")):
        folder = runs / "depth" / re.sub(r"\W+", "-", f"{depth} {model}{suffix}")
        folder.mkdir(parents=True, exist_ok=True)
        saved = folder / "result.json"
        if not saved.exists():
            curves = train(runs / "multi30k/data", folder, depth, f"{MODELS[model]} --lr {rate}")
            saved.write_text(json.dumps(curves | evaluate(runs / "multi30k", folder / "checkpoint_last.pt")))
        results.append(json.loads(saved.read_text()) | {"depth": depth, "model": model, "rate": rate})
        if results[-1]["bits_wrong_source"] - results[-1]["bits"] > 0.01:
            break
    return results


def plot(results: list[dict[str, Any]], depths: list[str], path: Path) -> None:
    figure, axes = plt.subplots(
        2, len(depths), figsize=(12, 6.5), sharex=True, sharey="row", squeeze=False, layout="constrained"
    )
    for result in results:
        loss, norm = axes[:, depths.index(result["depth"])]
        style = {
            "color": f"C{list(MODELS).index(result['model'])}",
            "linestyle": "-" if result["rate"] == RATE else ":",
        }
        label = result["model"] if result["rate"] == RATE else None
        loss.plot(result["num_updates"], result["nll_loss"], label=label, linewidth=1.2, **style)
        norm.semilogy(result["num_updates"], result["gnorm"], linewidth=1.2, **style)
        loss.set_title(result["depth"])
        norm.set_xlabel("update")
    axes[0, 0].set_ylabel("training NLL (bits per token)")
    axes[1, 0].set_ylabel("gradient norm")
    figure.legend(
        *axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5, title="dotted: half the rate"
    )
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, help="holds multi30k/data and multi30k/text; results go to depth/")
    parser.add_argument("--depths", nargs="+", choices=DEPTHS, default=list(DEPTHS))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    args = parser.parse_args()

    cases = [(d, model) for d in args.depths for model in args.models if d != "60L-36L" or model not in NOT_DEEPEST]
    with ThreadPoolExecutor(args.jobs) as pool:
        results = [result for found in pool.map(lambda case: results_of(args.runs, *case), cases) for result in found]
    columns = {
        "Depth": "{depth}",
        "Model": "{model}",
        "Rate": "{rate}",
        "NLL": "{bits:.2f}",
        "With wrong sources": "{bits_wrong_source:.2f}",
        "Distinct": "{distinct}",
        "BLEU": "{bleu:.1f}",
    }
    print_table(list(columns), [[cell.format(**result) for cell in columns.values()] for result in results])
    plot(results, args.depths, args.runs / "depth" / "depth.png")


if __name__ == "__main__":
    main()
