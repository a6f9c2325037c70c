"""BART's comparison of pretraining objectives at tiny size, each judged by the translator that it gives."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from .. import inputs
from ..paths import RUNS
from .experiments import Experiment, open_store, train

TABLES = {
    "bart-objectives": """`bart_tiny` is pretrained with each objective for 550 updates, about one pass over Multi30k's
        English, in samples of two or three captions. Each de-en translator then has 400 updates, with the second step
        from update 80. All have the same untuned settings under Muon, and one seed. Masking, deletion and infilling
        take 30% of the tokens. NLL is in bits."""
}
PRETRAINING_UPDATES, TRANSLATOR_UPDATES = 550, 400
SETTINGS = """--optimizer muon --adam-betas '(0.9, 0.98)' --weight-decay 0.1 --dropout 0 --max-tokens 1024
    --lr-scheduler polynomial_decay --lr 4e-3 --warmup-updates 40 --total-num-update {updates} --max-update {updates}
    --validate-interval 1000 --save-interval 1000 --no-epoch-checkpoints"""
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


def english() -> Path:
    """Returns the data folder to pretrain on."""
    folder, text = RUNS / "objectives/english", inputs.multi30k_text()
    if not inputs.is_prepared(folder):
        splits = ["--trainpref", text / "train", "--validpref", text / "val"]
        inputs.call("gtrans", "prepare", "--source-lang", "en", "--vocab-size", 3000, *splits, "--destdir", folder)
    return folder


@dataclass(frozen=True)
class Objective(Experiment):
    """Its `flags` are the pretraining's; with none, the translator starts from scratch."""

    updates: int = TRANSLATOR_UPDATES

    def data(self) -> Path:
        vocabulary = ["--vocab-size", 3000, "--target-vocab", english()]
        return inputs.multi30k("objectives", *inputs.GERMAN_TO_ENGLISH, *vocabulary) / "data"

    def training_flags(self) -> str:
        """Pretrains the BART that the flags name."""
        flags = f"{SETTINGS.format(updates=self.updates)} {TRANSLATOR}"
        if not self.flags:
            return flags
        pretraining = f"{SETTINGS.format(updates=PRETRAINING_UPDATES)} {PRETRAINING} {self.flags} --disable-validation"
        bart = train(english(), RUNS / "objectives" / self.key, pretraining).last_checkpoint
        return f"{flags} --pretrained-bart {shlex.quote(str(bart))} --tune-after {self.updates // 5}"


def main() -> None:
    store, rows = open_store(__file__, __doc__, TABLES), []
    for title, flags in OBJECTIVES.items():
        scores = Objective(title.replace(" ", "-"), flags).scores(store)
        bleu = [f"{scores[split]['BLEU']:.2f}" for split in ("valid", "test")]
        rows.append([title, f"{scores['validation NLL']:.3f}", *bleu])
    store.record("bart-objectives", ["Pretraining", "Validation NLL", "Validation BLEU", "BLEU"], rows)


if __name__ == "__main__":
    main()
