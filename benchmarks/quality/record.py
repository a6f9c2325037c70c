"""The scores of `examples/record.sh`: how to decode, chosen on the validation set, and BLEU over training time."""

from pathlib import Path
from typing import Any

from sacrebleu.metrics import BLEU

from gtrans_plugin import Translator
from gtrans_plugin.store.checkpoint import read_checkpoint
from gtrans_plugin.text.lines import read_lines

from .. import inputs
from ..paths import RUNS

PUBLISHED_RECORD = 41.02  # Transformer-Tiny, in Wu et al. (2021)
EVERY = 6  # epochs between two scores
DECODINGS: list[dict[str, Any]] = [
    {"ema": False, "lenpen": 1.0},
    *({"ema": True, "lenpen": lenpen} for lenpen in (1.0, 1.5, 2.0, 3.0)),
]


def training_seconds(checkpoint: Path) -> int:
    """Returns the time by the clock, with validation, over all the runs that led to the checkpoint."""
    return round(read_checkpoint(checkpoint)["extra_state"]["previous_training_time"])


def measure_record() -> dict[str, Any]:
    run = RUNS / "record"
    inputs.recipe(run / "test.de", "record")
    last = run / "checkpoints/checkpoint_last.pt"
    epochs = read_checkpoint(last)["extra_state"]["train_iterator"]["epoch"]  # the clock may have ended it
    saved = {epoch: last.with_name(f"checkpoint{epoch}.pt") for epoch in range(EVERY, epochs - 1, EVERY)}

    def bleu(split: str, checkpoint: Path, decoding: dict[str, Any]) -> float:
        sources, references = (list(read_lines(run / f"text/{split}.lc.norm.tok.{side}")) for side in ("en", "de"))
        lines = Translator(run / "data", checkpoint, **decoding).translate(sources)
        return round(BLEU(tokenize="none", force=True).corpus_score(lines, [references]).score, 2)

    validation: list[Any] = [{"decoding": decoding, "BLEU": bleu("val", last, decoding)} for decoding in DECODINGS]
    chosen = max(validation, key=lambda tried: tried["BLEU"])["decoding"]
    course = [
        {
            "epoch": epoch,
            "minutes": round(training_seconds(checkpoint) / 60, 1),
            "BLEU": bleu("test_2016_flickr", checkpoint, chosen),
        }
        for epoch, checkpoint in (saved | {epochs: last}).items()
    ]
    return {"validation": validation, "chosen": chosen, "course": course}
