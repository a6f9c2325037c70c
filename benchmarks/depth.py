"""Which Transformers train at which depth: width 64, 400 updates on Multi30k, through fairseq-train.

Finished runs are kept, so the script resumes. It prints the table, and draws the plot, of docs/deep-models.md.
"""

import argparse
import json
import math
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import sacrebleu
import torch
from tables import print_table

from gtrans_plugin import Translator
from gtrans_plugin.criterions import FusedProbabilityCriterion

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
SETTINGS = """--user-dir gtrans_plugin --encoder-embed-dim 64 --encoder-ffn-embed-dim 128 --share-all-embeddings
    --criterion fused_probability --label-smoothing 0.1 --optimizer fused_adam --adam-betas (0.9,0.98) --lr 2e-3
    --lr-scheduler inverse_sqrt --warmup-updates 100 --max-tokens 1024 --max-update 400 --num-workers 0
    --distributed-world-size 1 --log-format json --log-interval 10 --no-epoch-checkpoints"""
TRANSLATED_LINES = 200


def train(data: Path, folder: Path, depth: str, flags: str) -> dict[str, Any]:
    encoder, encoder_group, decoder, decoder_group = DEPTHS[depth]
    flags += f" --encoder-layers {encoder} --decoder-layers {decoder}"
    if "gtrans_tiny" in flags:
        flags += f" --encoder-group-layers {encoder_group} --decoder-group-layers {decoder_group}"
    (folder / "checkpoint_last.pt").unlink(missing_ok=True)  # the curves need the whole log
    command = ["fairseq-train", str(data), "--save-dir", str(folder), *SETTINGS.split(), *flags.split()]
    with (folder / "train.log").open("w") as log:
        subprocess.run(command, stdout=log, stderr=log, check=True)
    lines = (folder / "train.log").read_text().splitlines()
    steps = [json.loads(line.split(" | ", 3)[3]) for line in lines if "| train_inner |" in line]
    return {key: [float(step[key]) for step in steps] for key in ("num_updates", "nll_loss", "gnorm")}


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


def result_of(corpus: Path, runs: Path, depth: str, model: str) -> dict[str, Any]:
    folder = runs / re.sub(r"\W+", "-", f"{depth} {model}")
    folder.mkdir(parents=True, exist_ok=True)
    saved = folder / "result.json"
    if not saved.exists():
        curves = train(corpus / "data", folder, depth, MODELS[model])
        saved.write_text(json.dumps(curves | evaluate(corpus, folder / "checkpoint_last.pt")))
    return json.loads(saved.read_text())


def plot(results: dict[tuple[str, str], dict[str, Any]], depths: list[str], path: Path) -> None:
    figure, axes = plt.subplots(
        2, len(depths), figsize=(12, 6.5), sharex=True, sharey="row", squeeze=False, layout="constrained"
    )
    for (depth, model), result in results.items():
        loss, norm = axes[:, depths.index(depth)]
        style = {"color": f"C{list(MODELS).index(model)}", "linestyle": "--" if "sparse" in model else "-"}
        loss.plot(result["num_updates"], result["nll_loss"], label=model, **style)
        norm.semilogy(result["num_updates"], result["gnorm"], **style)
        loss.set_title(depth)
        norm.set_xlabel("update")
    axes[0, 0].set_ylabel("training NLL (bits per token)")
    axes[1, 0].set_ylabel("gradient norm")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=len(MODELS))
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, help="holds multi30k/data and multi30k/text; results go to depth/")
    parser.add_argument("--depths", nargs="+", choices=DEPTHS, default=list(DEPTHS))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    args = parser.parse_args()

    cases = [(depth, model) for depth in args.depths for model in args.models]
    with ThreadPoolExecutor(args.jobs) as pool:
        found = pool.map(lambda case: result_of(args.runs / "multi30k", args.runs / "depth", *case), cases)
        results = dict(zip(cases, found, strict=True))
    print_table(
        ["Depth", "Model", "Validation NLL", "With wrong sources", "Distinct translations", "BLEU"],
        [
            [*case, f"{r['bits']:.2f}", f"{r['bits_wrong_source']:.2f}", r["distinct"], f"{r['bleu']:.1f}"]
            for case, r in results.items()
        ],
    )
    plot(results, args.depths, args.runs / "depth" / "depth.png")


if __name__ == "__main__":
    main()
