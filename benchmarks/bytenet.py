"""Character ByteNets after the same training time: what makes one follow its source, and the recurrent forms."""

import argparse
import fcntl
import os
import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, stdev

from experiments import Experiment, run_once
from tables import print_table

from gtrans_plugin.device import Device
from gtrans_plugin.training.launch import Training

CORPUS = "bytenet-characters"
MINUTES = 4
SETTINGS = f"""--arch bytenet_tiny --inner-dim 64 --unfold-a 1 --unfold-b 15 --dropout 0 --criterion fused_probability
    --optimizer muon --adam-betas '(0.9, 0.98)' --weight-decay 0.02 --max-tokens 2048
    --lr-scheduler timed --lr 1e-2 --warmup-updates 50 --stop-time-hours {MINUTES / 60}
    --validate-interval 1000 --save-interval 1000 --no-epoch-checkpoints
    --num-workers 0 --distributed-world-size 1 --log-format json --log-interval 50"""
ENCODER, DECODER = "--encoder-layers 10", "--decoder-layers 10"
LINED_UP, WIDE, NGRAMS = "--column-step 1.15", "--max-dilation 64", "--embed-ngrams 5"


@dataclass(frozen=True)
class Timed(Experiment):
    corpus: str = CORPUS

    def training(self, runs: Path) -> Training:
        return replace(super().training(runs), flags=shlex.split(f"{SETTINGS} {self.flags}"))


MODELS = {
    "the paper's form": Timed("bytenet-apart", f"{ENCODER} {DECODER} --max-dilation 16"),
    f"with `{LINED_UP}`": Timed("bytenet-step", f"{ENCODER} {DECODER} --max-dilation 16 {LINED_UP}"),
    f"and `{WIDE}`": Timed("bytenet-field", f"{ENCODER} {DECODER} {LINED_UP} {WIDE}"),
    f"and `{NGRAMS}`": Timed("bytenet-ngrams", f"{ENCODER} {DECODER} {LINED_UP} {WIDE} {NGRAMS}"),
    "that, with `--recurrent decoder`": Timed(
        "bytenet-decoder", f"{ENCODER} {LINED_UP} {WIDE} {NGRAMS} --recurrent decoder"
    ),
    "that, with `--recurrent both`": Timed("bytenet-both", f"{LINED_UP} {NGRAMS} --recurrent both"),
}


def recall_by_thirds(translations: list[str], references: list[str]) -> list[float]:
    """The share of the long words in each third of a reference that its translation has, in percent."""
    thirds: list[list[bool]] = [[], [], []]
    for translation, reference in zip(translations, references, strict=True):
        written = set(re.findall(r"\w+", translation.lower()))
        for word in re.finditer(r"\w{4,}", reference):
            thirds[3 * word.start() // len(reference)].append(word[0].lower() in written)
    return [100 * fmean(found) for found in thirds]


def row(experiment: Experiment, runs: Path) -> list[object]:
    run_once(experiment, runs, fcntl.LOCK_EX)
    scores, end = experiment.scores(runs), experiment.training(runs).records("valid")[-1]
    translations = (experiment.folder(runs) / "valid").read_text("utf-8").splitlines()
    recall = recall_by_thirds(translations, experiment.text(runs, "valid")[1])
    return [
        f"{scores['parameters'] / 1e6:.2f}M",
        int(end["num_updates"]),
        f"{end['nll_loss']:.3f}",
        ", ".join(f"{share:.0f}" for share in recall),
        *(f"{scores[split]['BLEU']:.2f}" for split in ("valid", "test")),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    runs = parser.parse_args().runs
    os.environ.update(Device(is_gpu=False, cpu_has_bf16=False).environment())
    sources, references = next(iter(MODELS.values())).text(runs, "valid")
    gaps = [len(source) - len(reference) for source, reference in zip(sources, references, strict=True)]
    ratio = sum(map(len, sources)) / sum(map(len, references))
    print(f"A source is {ratio:.2f} times its target, and {fmean(gaps):.0f} ± {stdev(gaps):.0f} characters longer.\n")
    header = ["Characters", "Parameters", "Updates", "Validation NLL", "Recall by thirds", "Validation BLEU", "BLEU"]
    print_table(header, [[title, *row(experiment, runs)] for title, experiment in MODELS.items()])


if __name__ == "__main__":
    main()
