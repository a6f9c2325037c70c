"""When two sentences count as the same, and a record of the sentences that a model was trained on."""

import html
import string
import unicodedata
import zipfile
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path

import numpy as np
import regex
from numpy.typing import NDArray

from ..errors import InputError
from ..text.words import size_of

SEEN_FILE = "seen.npz"
PRECISION = 16  # in bits: one unseen sentence in 65,536 is taken for seen, for each training in the record
LEAST_INNER_LETTERS = 15  # a shorter sentence, such as `Yes.`, stands by chance within many lines

Hashes = NDArray[np.uint64]
Rows = NDArray[np.bool_]

_ASCII_MARKS = (string.punctuation + string.whitespace).encode()
# Punctuation, spaces and invisible marks of any script, and the dot that a Turkish capital I leaves in lower case.
_OTHER_MARKS = regex.compile(r"[\p{P}\p{Z}\p{Cf}\u0307]+")
_MARKUP = regex.compile(r"</?[A-Za-z][^<>]{0,1000}>|\]\([^()\s]{1,1000}\)")  # a tag, or the address of a Markdown link
# It cuts after abbreviations too. That loses nothing, since it cuts a sentence alike wherever that stands.
_SENTENCE_END = regex.compile(
    r"""[\p{Sentence_Terminal}…](?:[\p{Pe}\p{Pf}\p{Pi}"'*_]{0,4}\s|(?<![.!?…])(?=.)|(?<=\p{Ll}{2}.)(?=\p{Lu}))"""
)


def sentence_key(sentence: str) -> str:
    """Returns a text that is equal for sentences that differ only in case, spacing and punctuation, in any script."""
    folded = unicodedata.normalize("NFKC", sentence).casefold()
    key = folded.encode().translate(None, _ASCII_MARKS).decode()
    if not key.isascii():
        key = _OTHER_MARKS.sub("", key).replace("\N{LATIN SMALL LETTER DOTLESS I}", "i")
    return key or "".join(folded.split())


def inner_keys(text: str) -> set[str]:
    """Returns the other keys that a text stands for: its own without markup, and that of each longer sentence in it."""
    plain = html.unescape(_MARKUP.sub("", text)) if "<" in text or "](" in text or "&" in text else text
    pieces = _SENTENCE_END.split(plain)
    if plain != text:  # a tag may stand within a sentence, or between two
        pieces += [piece for part in _MARKUP.split(text) for piece in _SENTENCE_END.split(html.unescape(part))]
    elif len(pieces) == 1:
        return set()
    keys = {key for key in map(sentence_key, pieces) if size_of(key) >= LEAST_INNER_LETTERS}
    return (keys | {sentence_key(plain)}) - {sentence_key(text), ""}


def all_keys(text: str) -> set[str]:
    """Two texts share a sentence if they share one of these."""
    return {sentence_key(text), *inner_keys(text)}


def sentence_hashes(sentences: Iterable[str]) -> Hashes:
    """Returns 64 bits of each sentence's key. Stored records hold these, so neither may ever change."""
    return exact_hashes(map(sentence_key, sentences))


def exact_hashes(texts: Iterable[str]) -> Hashes:
    return np.fromiter(map(_digest, texts), "S8").view("<u8")


def _digest(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=8).digest()


def is_among(hashes: Hashes, known: Hashes) -> NDArray[np.bool_]:
    """Tells for each of `hashes`, in any shape, whether it is in `known`, which is sorted."""
    if not len(known):
        return np.zeros(hashes.shape, np.bool_)
    return known.take(np.searchsorted(known, hashes), mode="clip") == hashes


@dataclass(frozen=True, eq=False)
class Sentences:
    """The hashes of `all_keys` for rows of text. Most texts are one plain sentence, and have only their whole one."""

    whole: Hashes  # [rows, sides]
    inner: Hashes
    owners: NDArray[np.uint32]  # the row of each of `inner`

    @classmethod
    def of(cls, rows: Iterable[Sequence[str]], sides: int) -> "Sentences":
        inner, owners = bytearray(), array("I")

        def texts() -> Iterator[str]:
            for number, row in enumerate(rows):
                for text in row:
                    if keys := inner_keys(text):
                        inner.extend(b"".join(map(_digest, keys)))
                        owners.extend([number] * len(keys))
                yield from row

        whole = sentence_hashes(texts()).reshape(-1, sides)
        return cls(whole, np.frombuffer(inner, "<u8"), np.array(owners, np.uint32))

    def __getitem__(self, rows: Rows) -> "Sentences":
        is_kept, places = rows[self.owners], np.cumsum(rows) - 1
        return Sentences(self.whole[rows], self.inner[is_kept], places[self.owners[is_kept]].astype(np.uint32))

    def hashes(self) -> Hashes:
        return np.concatenate([self.whole.ravel(), self.inner])

    def where(self, holds: Callable[[Hashes], NDArray[np.bool_]]) -> Rows:
        """Tells for each row whether `holds` is true of any of its sentences."""
        found = np.asarray(holds(self.whole).any(axis=1))
        found[self.owners[holds(self.inner)]] = True
        return found

    def among(self, others: Hashes) -> Rows:
        known = np.unique(others)
        return self.where(lambda hashes: is_among(hashes, known))


@dataclass(frozen=True, eq=False)
class Seen:
    """The sentences that a model and its ancestors were trained on, in 18 bits each.

    The record answers whether a given sentence is one of them, and never misses one. It holds no text, and so little
    of each hash that trying out sentences finds far more false ones than true ones.
    """

    layers: tuple[Hashes, ...] = ()  # for each training, its sorted hashes modulo their number times 2 ** PRECISION
    is_complete: bool = True  # False if the model, or an ancestor, was trained without a record

    def __contains__(self, sentence: str) -> bool:
        return bool(self.holds(exact_hashes(all_keys(sentence))).any())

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
        return self.with_hashes(Sentences.of(zip(sentences), 1).hashes())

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
