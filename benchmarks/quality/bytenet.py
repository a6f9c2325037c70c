"""Character ByteNets after the same training time: what makes one follow its source, and the recurrent forms."""

import re
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from .. import inputs
from .experiments import Experiment, Scores, open_store

TABLES = {
    "bytenet-characters": """Each model trains on the characters of Multi30k de-en for 4 minutes of one core, about one
        epoch, with d = 64, 10 blocks or 2 LSTM layers a side, and the same untuned settings. NLL is in bits a
        character. Recall is the percentage of a validation reference's words, of four letters or more, that the
        translation has, for each third of the reference."""
}
MINUTES = 4
SETTINGS = f"""--arch bytenet_tiny --inner-dim 64 --unfold-a 1 --unfold-b 15 --dropout 0 --criterion fused_probability
    --optimizer muon --adam-betas '(0.9, 0.98)' --weight-decay 0.02 --max-tokens 2048
    --lr-scheduler timed --lr 1e-2 --warmup-updates 50 --stop-time-hours {MINUTES / 60}
    --validate-interval 1000 --save-interval 1000 --no-epoch-checkpoints"""
ENCODER, DECODER = "--encoder-layers 10", "--decoder-layers 10"
LINED_UP, WIDE, NGRAMS = "--column-step 1.15", "--max-dilation 64", "--embed-ngrams 5"


@dataclass(frozen=True)
class Timed(Experiment):
    def data(self) -> Path:
        return inputs.multi30k("bytenet-characters", *inputs.GERMAN_TO_ENGLISH, "--characters") / "data"

    def training_flags(self) -> str:
        return f"{SETTINGS} {self.flags}"

    def measure(self) -> Scores:
        scores = super().measure()
        return scores | {"recall": recall_by_thirds(inputs.lines_of(self.folder / "valid"), self.text("valid")[1])}


MODELS = {
    "the paper's form": Timed("bytenet-apart", f"{ENCODER} {DECODER} --max-dilation 16"),
    f"with `{LINED_UP}`": Timed("bytenet-step", f"{ENCODER} {DECODER} --max-dilation 16 {LINED_UP}"),
    f"and `{WIDE}`": Timed("bytenet-field", f"{ENCODER} {DECODER} {LINED_UP} {WIDE}"),
    f"and `{NGRAMS}`": Timed("bytenet-ngrams", f"{ENCODER} {DECODER} {LINED_UP} {WIDE} {NGRAMS}"),
    "n-grams, with `--recurrent decoder`": Timed(
        "bytenet-decoder", f"{ENCODER} {LINED_UP} {WIDE} {NGRAMS} --recurrent decoder"
    ),
    "n-grams, with `--recurrent both`": Timed("bytenet-both", f"{LINED_UP} {NGRAMS} --recurrent both"),
}


def recall_by_thirds(translations: list[str], references: list[str]) -> list[float]:
    """The share of the long words in each third of a reference that its translation has, in percent."""
    thirds: list[list[bool]] = [[], [], []]
    for translation, reference in zip(translations, references, strict=True):
        written = set(re.findall(r"\w+", translation.lower()))
        for word in re.finditer(r"\w{4,}", reference):
            thirds[3 * word.start() // len(reference)].append(word[0].lower() in written)
    return [100 * fmean(found) for found in thirds]


def row(scores: Scores) -> list[object]:
    return [
        f"{scores['parameters'] / 1e6:.2f}M",
        scores["updates"],
        f"{scores['validation NLL']:.3f}",
        ", ".join(f"{share:.0f}" for share in scores["recall"]),
        *(f"{scores[split]['BLEU']:.2f}" for split in ("valid", "test")),
    ]


def main() -> None:
    store = open_store(__file__, __doc__, TABLES)
    header = ["Characters", "Parameters", "Updates", "Validation NLL", "Recall by thirds", "Validation BLEU", "BLEU"]
    store.record("bytenet-characters", header, [[title, *row(model.scores(store))] for title, model in MODELS.items()])


if __name__ == "__main__":
    main()
