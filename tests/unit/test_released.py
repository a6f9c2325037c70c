"""Files from released versions must keep opening. Add to `tests/released`; never regenerate what is there."""

from pathlib import Path

import pytest
import torch.nn.functional as F
from fairseq.models.bart import BARTModel

from gtrans_plugin import Scorer, Translator

RELEASED = Path(__file__).parents[1] / "released"


def lines(name):
    return (RELEASED / name).read_text("utf-8").splitlines()


def expecting(suffix):
    """The checkpoints whose expected output has this suffix."""
    return pytest.mark.parametrize("name", sorted(path.stem for path in RELEASED.glob(f"*.{suffix}")))


@expecting("en")
def test_a_released_checkpoint_translates_as_it_did(name):
    translator = Translator(
        RELEASED / "data", RELEASED / f"{name}.pt", cpu=True, checks=False
    )  # a repair would hide a change
    assert translator.translate(lines("sources.de")) == lines(f"{name}.en")


def scores_of(name):
    """Log-probabilities of fixed text. Unlike a small model's translations, they depend on every weight."""
    targets, checkpoint = lines("gtrans.en"), RELEASED / f"{name}.pt"
    if name == "bart":
        subwords = {"bpe": "sentencepiece", "sentencepiece_model": str(RELEASED / "data/sentencepiece.bpe.model")}
        hub = BARTModel.from_pretrained(str(RELEASED), checkpoint.name, "./data", **subwords).eval()
        rows = [hub.encode(target).unsqueeze(0) for target in targets]
        return [
            -F.cross_entropy(hub.model(row, None, row.roll(1))[0][0], row[0], reduction="sum").item() for row in rows
        ]
    scorer = Scorer(RELEASED / "data", checkpoint, cpu=True)
    return scorer.log_probs(targets, lines("sources.de") if scorer.reads_source else None)


@expecting("scores")
def test_a_released_model_scores_as_it_did(name):
    assert scores_of(name) == pytest.approx([float(line) for line in lines(f"{name}.scores")], abs=1e-3)


def test_a_model_folder_of_version_1_translates_as_it_did():
    assert Translator(RELEASED / "folder", cpu=True).translate(lines("sources.de")) == lines("gtrans.en")
