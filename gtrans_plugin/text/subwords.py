"""SentencePiece models whose ids are those of a fairseq dictionary."""

import io
import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import sentencepiece

from ..errors import InputError
from .placeholders import PLACEHOLDERS

Normalization = Literal["nfc", "nfkc"]

MODEL_FILE = "sentencepiece.bpe.model"  # the name that fairseq's `from_pretrained` looks for
SPECIAL_IDS: dict[str, Any] = {"bos_id": 0, "pad_id": 1, "eos_id": 2, "unk_id": 3}
SAMPLED_SENTENCES = 2_000_000
LONGEST_SENTENCE = 4192  # the trainer's limit, in bytes
# The trainer skips text that spells a special token, so it might never learn those characters.
SPECIAL_LOOKALIKE = re.compile(r"<(?=(/?s|pad|unk)>)")
# SentencePiece keeps these two for a space and for an unknown character. Unicode's noncharacters stand in for them.
RESERVED = {"\u2581": "\ufdee", "\u2585": "\ufdef"}
UNITS: dict[str, dict[str, Any]] = {
    "subword": {"model_type": "bpe"},
    "word": {"model_type": "word", "hard_vocab_limit": False},
    # No space is put before a line, so its tokens are exactly its characters.
    "character": {"model_type": "char", "hard_vocab_limit": False, "vocab_size": 10**6, "add_dummy_prefix": False},
}


def learn_subwords(
    sentences: Iterator[str],
    size: int,
    character_coverage: float,
    threads: int,
    unit: str = "subword",
    normalization: Normalization = "nfc",
    placeholders: bool = False,
) -> bytes:
    """A model of `size` pieces, the four special ones included. The same text gives the same model."""
    model = io.BytesIO()
    sentencepiece.set_random_generator_seed(1)
    settings: dict[str, Any] = (
        {"vocab_size": size, "input_sentence_size": SAMPLED_SENTENCES} | UNITS[unit] | SPECIAL_IDS
    )
    if normalization == "nfc":
        settings["normalization_rule_name"] = "identity"  # lines are already in NFC
        sentences = map(hide_reserved, sentences)
        if character_coverage == 1 and unit != "word":
            sentences = _with_every_character(sentences)
            settings["input_sentence_size"] = 0
    if placeholders:
        settings["user_defined_symbols"] = list(PLACEHOLDERS)
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(SPECIAL_LOOKALIKE.sub("< ", sentence) for sentence in sentences),
            model_writer=model,
            character_coverage=character_coverage,
            num_threads=threads,
            minloglevel=2,
            **settings,
        )
    except (RuntimeError, ValueError) as error:
        raise InputError(_explain(str(error), size)) from None
    return model.getvalue()


def hide_reserved(line: str) -> str:
    for reserved, stand_in in RESERVED.items():
        line = line.replace(reserved, stand_in)
    return line


def show_reserved(line: str) -> str:
    for reserved, stand_in in RESERVED.items():
        line = line.replace(stand_in, reserved)
    return line


def _with_every_character(sentences: Iterator[str]) -> Iterator[str]:
    """An even sample of the sentences, and the characters of the others.

    The trainer's own sample would miss rare characters, and so would its skipping of long lines.
    """
    sample: list[str] = []
    left_out: set[str] = set()
    draw = random.Random(1).random
    for seen, sentence in enumerate(sentences, start=1):
        if len(sentence.encode()) <= LONGEST_SENTENCE:
            if len(sample) < SAMPLED_SENTENCES:
                sample.append(sentence)
                continue
            if (place := int(draw() * seen)) < SAMPLED_SENTENCES:
                sentence, sample[place] = sample[place], sentence
        left_out.update(sentence)
    sample.reverse()
    while sample:  # the trainer keeps its own copy
        yield sample.pop()
    yield from (f"{character} {character}" for character in sorted(left_out - {" "}))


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
        raise InputError(f"{folder} has no {MODEL_FILE}; give a folder that `gtrans prepare` made, or --bpe-codes")
    try:
        return sentencepiece.SentencePieceProcessor(model_file=str(path))
    except (OSError, RuntimeError, ValueError):
        raise InputError(f"{path} is not a SentencePiece model") from None


def pieces(subwords: sentencepiece.SentencePieceProcessor) -> list[str]:
    return [subwords.id_to_piece(index) for index in range(len(subwords))]
