"""The kinds of tokeniser that a folder can hold: SentencePiece, BART's byte-level BPE, and subword-nmt's codes."""

import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

import sentencepiece

from ..errors import InputError, require
from .languages import closest_language
from .lines import BYTE_ORDER_MARK, read_exact_lines, without_blank_end
from .subwords import MODEL_FILE, Normalization, hide_reserved, load_subwords, pieces, show_reserved

BYTE_BPE_FILES = ("vocab.json", "merges.txt")  # the names that fairseq's `from_pretrained` looks for
TOKENIZER_FILES = (MODEL_FILE, *BYTE_BPE_FILES)
CODES_FILE = "bpecodes"  # fairseq's name too. It is read only where none of the others is
UNKNOWN_MARK = "\u2047"  # what SentencePiece writes for the unknown token
EARLIER_VOCABULARY = "earlier-vocabulary-"  # starts the folders in which `prepare` keeps those that it replaced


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
        self._has_space = "\u2581" in self.symbols  # a vocabulary of whole words has none

    def encode(self, lines: list[str], threads: int) -> list[list[int]]:
        if self.normalization == "nfc":
            lines = list(map(hide_reserved, lines))
        if threads == 1:  # for a list, the library would start a thread
            return list(map(self.processor.encode, lines))
        return self.processor.encode(lines, num_threads=threads)

    def decode(self, ids: list[int]) -> str:
        text = self.processor.decode(ids)
        if self._has_space and self.processor.unk_id() in ids:  # the library sets it off with spaces, even in a word
            text = text.replace(f" {UNKNOWN_MARK} ", UNKNOWN_MARK)
        return show_reserved(text)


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


class SubwordNMT:
    """Its codes list merges and no symbols, so those are the fairseq dictionary's."""

    normalization: Normalization = "nfc"

    def __init__(self, codes: Path, dictionary: Path) -> None:
        apply_bpe = require("subword_nmt.apply_bpe", "subword-nmt", f"the codes {codes}")
        merges = [" ".join(line.split()[:2]) for line in read_exact_lines(codes)]  # fastBPE adds a count
        merges = without_blank_end([merge.removeprefix(BYTE_ORDER_MARK) for merge in merges])
        for number, merge in enumerate(merges or [""], start=1):
            if " " not in merge or (number == 1 and merge.startswith("#version:") and merge[-3:] not in ("0.1", "0.2")):
                raise InputError(f"{codes}, line {number}: not the two symbols of a BPE merge")
        if not merges[0].startswith("#version:") and any(re.search(r"\S</w>$", merge) for merge in merges):
            merges.insert(0, "#version: 0.2")  # without it, `</w>` is taken for a symbol of its own
        text = "\n".join(merges) + "\n"
        self.files = {CODES_FILE: text.encode()}
        self.symbols = ["<unk>", *(line.split(" ")[0] for line in read_exact_lines(dictionary))]
        self.ids = {symbol: index for index, symbol in enumerate(self.symbols)}
        self.bpe = apply_bpe.BPE(io.StringIO(text), vocab=set(self.symbols))

    def encode(self, lines: list[str], threads: int) -> list[list[int]]:
        return [[self.ids.get(piece, 0) for piece in self.bpe.segment_tokens(line.split())] for line in lines]

    def decode(self, ids: list[int]) -> str:
        symbols = (self.symbols[index] if index else UNKNOWN_MARK for index in ids)  # `<unk>` would pass for a tag
        return "".join(f"{symbol} " for symbol in symbols).replace("@@ ", "").rstrip()


def load_tokenizer(folder: Path, language: str | None, codes: Path | None = None) -> Tokenizer:
    """A folder whose languages have different tokenisers starts the names of their files with `LANGUAGE.`.

    `codes` are subword-nmt's, for a folder from `fairseq-preprocess`.
    """
    prefix = tokenizer_prefix(folder, language)
    vocabulary, merges = (folder / f"{prefix}{name}" for name in BYTE_BPE_FILES)
    if vocabulary.is_file() or (folder / f"{prefix}{MODEL_FILE}").is_file():
        if codes:
            raise InputError(f"--bpe-codes has no use with {folder}, which has a tokeniser of its own")
    elif codes or (folder / CODES_FILE).is_file():
        return SubwordNMT(codes or folder / CODES_FILE, folder / dictionary_name(language))
    return ByteBPE(vocabulary, merges) if vocabulary.is_file() else SentencePiece(load_subwords(folder, prefix))


def tokenizer_prefix(folder: Path, language: str | None) -> str:
    """What the names of a language's tokeniser files start with. `en-US` takes those of `en` before the shared ones."""
    owners = {path.name.removesuffix(f".{name}") for name in TOKENIZER_FILES for path in folder.glob(f"*.{name}")}
    owner = closest_language(language, owners) if language and owners else None
    return f"{owner}." if owner and (owner == language or not (folder / dictionary_name(language)).is_file()) else ""


def has_tokenizer(folder: Path, language: str | None) -> bool:
    return any((folder / f"{tokenizer_prefix(folder, language)}{name}").is_file() for name in TOKENIZER_FILES)


def dictionary_name(language: str | None) -> str:
    return "dict.txt" if language is None else f"dict.{language}.txt"


def dictionary_file(folder: Path, language: str | None) -> Path:
    """A language's own dictionary, unless the folder has only one for all its languages."""
    own, shared = folder / dictionary_name(language), folder / dictionary_name(None)
    return shared if not own.is_file() and shared.is_file() and not any(folder.glob("dict.*.txt")) else own


def save_tokenizers(tokenizers: Mapping[str | None, Tokenizer], folder: Path) -> None:
    """Writes each language's files as `load_tokenizer` looks for them."""
    first, *others = tokenizers.values()
    joint = all(other.files == first.files for other in others)
    for language, tokenizer in tokenizers.items():
        for name, content in tokenizer.files.items():
            (folder / (name if joint or language is None else f"{language}.{name}")).write_bytes(content)
