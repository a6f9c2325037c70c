"""The two kinds of tokeniser that a folder can hold: SentencePiece, and BART's byte-level BPE."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Protocol

import sentencepiece

from ..errors import InputError, require
from .subwords import MODEL_FILE, load_subwords, pieces

BYTE_BPE_FILES = ("vocab.json", "merges.txt")  # the names that fairseq's `from_pretrained` looks for
TOKENIZER_FILES = (MODEL_FILE, *BYTE_BPE_FILES)

Normalization = Literal["nfc", "nfkc"]


class Tokenizer(Protocol):
    files: dict[str, bytes]
    normalization: Normalization
    symbols: list[str]  # by id, as a fairseq dictionary spells them

    def encode(self, lines: list[str], threads: int) -> list[list[int]]: ...

    def decode(self, ids: list[int]) -> str: ...


class SentencePiece:
    def __init__(self, processor: sentencepiece.SentencePieceProcessor) -> None:
        self.processor = processor
        self.files = {MODEL_FILE: processor.serialized_model_proto()}
        self.symbols = pieces(processor)
        self.normalization: Normalization = "nfc" if "²" in processor.normalize("²") else "nfkc"

    def encode(self, lines: list[str], threads: int) -> list[list[int]]:
        return self.processor.encode(lines, num_threads=threads)

    def decode(self, ids: list[int]) -> str:
        return self.processor.decode(ids)


class ByteBPE:
    normalization: Normalization = "nfc"

    def __init__(self, vocabulary: Path, merges: Path) -> None:
        tokenizers = require("tokenizers", "pretrained", f"the tokeniser {vocabulary}")
        try:
            self.bpe = tokenizers.ByteLevelBPETokenizer(str(vocabulary), str(merges))
        except Exception:  # the library has no narrower class
            raise InputError(f"{vocabulary} and {merges} are not a byte-level BPE") from None
        self.files = dict(zip(BYTE_BPE_FILES, (vocabulary.read_bytes(), merges.read_bytes()), strict=True))
        self.symbols = [str(index) for index in range(self.bpe.get_vocab_size())]

    def encode(self, lines: list[str], threads: int) -> list[list[int]]:
        encodings = self.bpe.encode_batch(lines) if threads > 1 else map(self.bpe.encode, lines)
        return [encoding.ids for encoding in encodings]

    def decode(self, ids: list[int]) -> str:
        return self.bpe.decode(ids)


def load_tokenizer(folder: Path, language: str | None) -> Tokenizer:
    """A folder whose languages have different tokenisers starts the names of their files with `LANGUAGE.`."""
    own = language is not None and any((folder / f"{language}.{name}").is_file() for name in TOKENIZER_FILES)
    prefix = f"{language}." if own else ""
    vocabulary, merges = (folder / f"{prefix}{name}" for name in BYTE_BPE_FILES)
    return ByteBPE(vocabulary, merges) if vocabulary.is_file() else SentencePiece(load_subwords(folder, prefix))


def save_tokenizers(tokenizers: Mapping[str | None, Tokenizer], folder: Path) -> None:
    """Writes each language's files as `load_tokenizer` looks for them."""
    first, *others = tokenizers.values()
    joint = all(other.files == first.files for other in others)
    for language, tokenizer in tokenizers.items():
        for name, content in tokenizer.files.items():
            (folder / (name if joint else f"{language}.{name}")).write_bytes(content)
