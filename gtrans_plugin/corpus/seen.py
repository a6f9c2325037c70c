"""When two sentences count as the same, and a record of the sentences that a model was trained on."""

import string
import unicodedata
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path

import numpy as np
import regex
from numpy.typing import NDArray

from ..errors import InputError

SEEN_FILE = "seen.npz"
PRECISION = 16  # in bits: one unseen sentence in 65,536 is taken for seen, for each training in the record

Hashes = NDArray[np.uint64]

_ASCII_MARKS = (string.punctuation + string.whitespace).encode()
# Punctuation, spaces and invisible marks of any script, and the dot that a Turkish capital I leaves in lower case.
_OTHER_MARKS = regex.compile(r"[\p{P}\p{Z}\p{Cf}\u0307]+")


def sentence_key(sentence: str) -> str:
    """Returns a text that is equal for sentences that differ only in case, spacing and punctuation, in any script."""
    folded = unicodedata.normalize("NFKC", sentence).casefold()
    key = folded.encode().translate(None, _ASCII_MARKS).decode()
    if not key.isascii():
        key = _OTHER_MARKS.sub("", key).replace("\N{LATIN SMALL LETTER DOTLESS I}", "i")
    return key or "".join(folded.split())


def sentence_hashes(sentences: Iterable[str]) -> Hashes:
    """Returns 64 bits of each sentence's key. Stored records hold these, so neither may ever change."""
    return exact_hashes(map(sentence_key, sentences))


def exact_hashes(texts: Iterable[str]) -> Hashes:
    return np.fromiter((blake2b(text.encode(), digest_size=8).digest() for text in texts), "S8").view("<u8")


def is_among(hashes: Hashes, known: Hashes) -> NDArray[np.bool_]:
    """Tells for each of `hashes`, in any shape, whether it is in `known`, which is sorted."""
    if not len(known):
        return np.zeros(hashes.shape, np.bool_)
    return known.take(np.searchsorted(known, hashes), mode="clip") == hashes


@dataclass(frozen=True, eq=False)
class Seen:
    """The sentences that a model and its ancestors were trained on, in 18 bits each.

    The record answers whether a given sentence is one of them, and never misses one. It holds no text, and so little
    of each hash that trying out sentences finds far more false ones than true ones.
    """

    layers: tuple[Hashes, ...] = ()  # for each training, its sorted hashes modulo their number times 2 ** PRECISION
    is_complete: bool = True  # False if the model, or an ancestor, was trained without a record

    def __contains__(self, sentence: str) -> bool:
        return bool(self.holds(sentence_hashes([sentence]))[0])

    def __add__(self, other: "Seen") -> "Seen":
        new = [layer for layer in other.layers if not any(np.array_equal(layer, own) for own in self.layers)]
        return Seen((*self.layers, *new), self.is_complete and other.is_complete)

    def holds(self, hashes: Hashes) -> NDArray[np.bool_]:
        """Tells for each of `sentence_hashes`, in any shape, whether its sentence was trained on."""
        found = np.zeros(hashes.shape, np.bool_)
        for layer in self.layers:
            found |= is_among(hashes % np.uint64(len(layer) << PRECISION), layer)
        return found

    def with_hashes(self, hashes: Hashes) -> "Seen":
        """Returns a record that also holds these sentences."""
        distinct = np.unique(hashes)
        new = distinct[~self.holds(distinct)]
        return self + Seen((np.sort(new % np.uint64(len(new) << PRECISION)),)) if len(new) else self

    def with_sentences(self, sentences: Iterable[str]) -> "Seen":
        return self.with_hashes(sentence_hashes(sentences))

    def write(self, folder: Path) -> None:
        """Writes Elias-Fano codes: each value's low bits as they are, and the steps of the high bits in unary."""
        arrays = {"is_complete": np.array(self.is_complete)}
        for number, layer in enumerate(self.layers):
            steps = np.zeros(2 * len(layer), np.bool_)
            steps[(layer >> np.uint64(PRECISION)).astype(np.int64) + np.arange(len(layer))] = True
            arrays |= {f"low{number}": layer.astype("<u2"), f"high{number}": np.packbits(steps)}
        np.savez(folder / SEEN_FILE, **arrays)  # type: ignore[arg-type]

    @classmethod
    def read(cls, folder: Path) -> "Seen":
        """Reads the record of a data or model folder. One without a record gives an empty one that is not complete."""
        path = folder / SEEN_FILE
        if not path.exists():
            return cls(is_complete=False)
        try:
            with np.load(path) as arrays:
                numbers = range(len(arrays) // 2)
                layers = tuple(_decode(arrays[f"low{number}"], arrays[f"high{number}"]) for number in numbers)
                return cls(layers, bool(arrays["is_complete"]))
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
            raise InputError(f"{path} is damaged: it is not a record of training sentences") from None


def _decode(low: NDArray[np.uint16], steps: NDArray[np.uint8]) -> Hashes:
    high = np.flatnonzero(np.unpackbits(steps)) - np.arange(len(low))
    return high.astype(np.uint64) << np.uint64(PRECISION) | low
