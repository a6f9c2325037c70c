"""SentencePiece models whose ids are those of a fairseq dictionary."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sentencepiece

from ..errors import InputError

MODEL_FILE = "sentencepiece.bpe.model"  # the name that fairseq's `from_pretrained` looks for
SPECIAL_IDS: dict[str, Any] = {"bos_id": 0, "pad_id": 1, "eos_id": 2, "unk_id": 3}
SAMPLED_SENTENCES = 2_000_000
# The trainer skips text that spells a special token, so it might never learn those characters.
SPECIAL_LOOKALIKE = re.compile(r"<(?=(/?s|pad|unk)>)")
UNITS: dict[str, dict[str, Any]] = {
    "subword": {"model_type": "bpe"},
    "word": {"model_type": "word", "hard_vocab_limit": False},
    # No space is put before a line, so its tokens are exactly its characters.
    "character": {"model_type": "char", "hard_vocab_limit": False, "vocab_size": 10**6, "add_dummy_prefix": False},
}


def learn_subwords(
    sentences: Iterator[str], size: int, character_coverage: float, threads: int, unit: str = "subword"
) -> bytes:
    """A model of `size` pieces, the four special ones included. The same text gives the same model."""
    model = io.BytesIO()
    sentencepiece.set_random_generator_seed(1)
    settings: dict[str, Any] = {"vocab_size": size} | UNITS[unit] | SPECIAL_IDS
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(SPECIAL_LOOKALIKE.sub("< ", sentence) for sentence in sentences),
            model_writer=model,
            character_coverage=character_coverage,
            input_sentence_size=SAMPLED_SENTENCES,
            num_threads=threads,
            minloglevel=2,
            **settings,
        )
    except (RuntimeError, ValueError) as error:
        raise InputError(_explain(str(error), size)) from None
    return model.getvalue()


def _explain(message: str, size: int) -> str:
    if most := re.search(r"value <= (\d+)", message):
        return f"--vocab-size {size} is too large for the training text, which gives at most {most[1]} pieces"
    if least := re.search(r"required_chars\. \d+ vs (\d+)", message):
        return (
            f"--vocab-size {size} is too small: the training text's characters alone need {least[1]}; "
            "raise it, or lower --character-coverage"
        )
    return f"SentencePiece cannot learn --vocab-size {size} pieces from the training text: {message}"


def load_subwords(folder: Path, prefix: str = "") -> sentencepiece.SentencePieceProcessor:
    path = folder / f"{prefix}{MODEL_FILE}"
    if not path.is_file():
        raise InputError(f"{folder} has no {MODEL_FILE}; give a folder that `gtrans prepare` made")
    try:
        return sentencepiece.SentencePieceProcessor(model_file=str(path))
    except (OSError, RuntimeError, ValueError):
        raise InputError(f"{path} is not a SentencePiece model") from None


def pieces(subwords: sentencepiece.SentencePieceProcessor) -> list[str]:
    return [subwords.id_to_piece(index) for index in range(len(subwords))]
