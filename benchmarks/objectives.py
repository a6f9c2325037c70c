"""BART's comparison of pretraining objectives at tiny size, each judged by the translator that it gives."""

import argparse
import fcntl
import os
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from experiments import Experiment, run_once
from tables import print_table

from gtrans_plugin.device import Device
from gtrans_plugin.training.launch import Training

CORPUS = "objectives"
PRETRAINING_UPDATES, TRANSLATOR_UPDATES = 550, 400
SETTINGS = """--optimizer muon --adam-betas '(0.9, 0.98)' --weight-decay 0.1 --dropout 0 --max-tokens 1024
    --lr-scheduler polynomial_decay --lr 4e-3 --warmup-updates 40 --total-num-update {updates} --max-update {updates}
    --validate-interval 1000 --save-interval 1000 --no-epoch-checkpoints
    --num-workers 0 --distributed-world-size 1 --log-format json --log-interval 50"""
# A sample is two or three captions, so that there is something to permute.
PRETRAINING = "--task bart_denoising --arch bart_tiny --criterion cross_entropy --tokens-per-sample 48"
TRANSLATOR = "--arch bart_translation_tiny --criterion fused_probability --label-smoothing 0.1"
NO_NOISE = "--text-infilling 0 --sentence-permutation 0"
OBJECTIVES = {
    "token masking": f"{NO_NOISE} --token-masking 0.3",
    "token deletion": f"{NO_NOISE} --token-deletion 0.3",
    "text infilling": f"{NO_NOISE} --text-infilling 0.3",
    "sentence permutation": f"{NO_NOISE} --sentence-permutation 1",
    "document rotation": f"{NO_NOISE} --document-rotation 1",
    "infilling with permutation": "--text-infilling 0.3 --sentence-permutation 1",
    "left-to-right language model": "--objective language_model",
    "masked sequence-to-sequence": "--objective masked_seq2seq",
    "no pretraining": "",
}


@dataclass(frozen=True)
class Objective(Experiment):
    """Its `flags` are the pretraining's; with none, the translator starts from scratch."""

    corpus: str = CORPUS
    updates: int = TRANSLATOR_UPDATES

    def pretraining(self, runs: Path) -> Training:
        flags = f"{SETTINGS.format(updates=PRETRAINING_UPDATES)} {PRETRAINING} {self.flags} --disable-validation"
        return Training(runs / CORPUS / "english", self.folder(runs) / "bart", shlex.split(flags))

    def training(self, runs: Path) -> Training:
        flags = shlex.split(f"{SETTINGS.format(updates=self.updates)} {TRANSLATOR}")
        if self.flags:
            bart = self.pretraining(runs).last_checkpoint
            flags += ["--pretrained-bart", str(bart), "--tune-after", str(self.updates // 5)]
        return replace(super().training(runs), flags=flags)

    def row(self, runs: Path) -> list[str]:
        if self.flags and not self.pretraining(runs).last_checkpoint.exists():
            self.pretraining(runs).run()
        run_once(self, runs, fcntl.LOCK_EX)
        scores, nll = self.scores(runs), self.training(runs).records("valid")[-1]["nll_loss"]
        return [f"{nll:.3f}", *(f"{scores[split]['BLEU']:.2f}" for split in ("valid", "test"))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    runs = parser.parse_args().runs.absolute()
    os.environ.update(Device(is_gpu=False, cpu_has_bf16=False).environment())
    rows = [[title, *Objective(title.replace(" ", "-"), flags).row(runs)] for title, flags in OBJECTIVES.items()]
    print_table(["Pretraining", "Validation NLL", "Validation BLEU", "BLEU"], rows)


if __name__ == "__main__":
    main()
