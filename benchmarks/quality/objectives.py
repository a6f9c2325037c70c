"""BART's comparison of pretraining objectives at tiny size, each judged by the translator that it gives."""

import shlex
import shutil
from functools import partial
from pathlib import Path

from gtrans_plugin import Translator

from .. import inputs
from ..paths import RUNS
from .experiments import Scores, open_store, train, translate_and_score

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


def measure(name: str, objective: str) -> Scores:
    """Pretrains a BART, unless there is no `objective`, and scores the translator that starts from it."""
    shutil.rmtree(folder := RUNS / "objectives" / name, ignore_errors=True)
    vocabulary = ["--vocab-size", 3000, "--target-vocab", english()]
    data = inputs.multi30k("objectives", *inputs.GERMAN_TO_ENGLISH, *vocabulary) / "data"
    flags = f"{SETTINGS.format(updates=TRANSLATOR_UPDATES)} {TRANSLATOR}"
    if objective:
        pretraining = f"{SETTINGS.format(updates=PRETRAINING_UPDATES)} {PRETRAINING} {objective} --disable-validation"
        bart = train(english(), folder / "bart", pretraining).last_checkpoint
        flags += f" --pretrained-bart {shlex.quote(str(bart))} --tune-after {TRANSLATOR_UPDATES // 5}"
    training = train(data, folder / "translator", flags)
    translator = Translator(data, training.last_checkpoint)
    scores: Scores = {"validation NLL": training.records("valid")[-1]["nll_loss"]}
    for split, text in (("valid", "val"), ("test", "test_2016_flickr")):
        scores[split] = translate_and_score(translator, *inputs.sentences(text))[1]
    return scores


def main() -> None:
    store, rows = open_store(__file__, __doc__, TABLES), []
    for title, flags in OBJECTIVES.items():
        name = title.replace(" ", "-")
        scores = store.measured(name, partial(measure, name, flags))
        bleu = [f"{scores[split]['BLEU']:.2f}" for split in ("valid", "test")]
        rows.append([title, f"{scores['validation NLL']:.3f}", *bleu])
    store.record("bart-objectives", ["Pretraining", "Validation NLL", "Validation BLEU", "BLEU"], rows)


if __name__ == "__main__":
    main()
