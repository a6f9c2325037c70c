"""Adds pieces to a SentencePiece model. Its old pieces keep their ids."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import pairwise

import regex
import sentencepiece

from .subwords import hide_reserved
from .tokenizers import SentencePiece

Word = tuple[str, ...]  # its pieces
Pair = tuple[str, str]

LETTERS = regex.compile(r"▁?[\p{L}\p{M}]{1,15}")  # all that a new subword may be
LEAST_USES = 20  # a rarer subword's row would hardly be trained
MOST_SUBWORDS = 8000
BONUS = 0.01  # in a unigram model, a new subword is this much likelier than its two parts


class Extension:
    """A tokeniser that grows. `parts` has each new subword's old pieces."""

    def __init__(self, tokenizer: SentencePiece) -> None:
        from sentencepiece.sentencepiece_model_pb2 import ModelProto  # a deployment may leave protobuf out

        self.tokenizer = tokenizer
        self.model = ModelProto.FromString(tokenizer.processor.serialized_model_proto())
        self.pieces = {piece.piece: piece for piece in self.model.pieces}
        self.lowest = min(piece.score for piece in self.model.pieces)
        self.parts: dict[str, list[str]] = {}

    def add_characters(self, characters: Iterable[str]) -> list[str]:
        """Adds those that the model cannot spell, and returns all that it needs, as it normalises them."""
        if self.model.trainer_spec.byte_fallback:
            return []
        text = " ".join(characters)
        text = hide_reserved(text) if self.tokenizer.normalization == "nfc" else text
        needed = sorted(set(self.tokenizer.processor.normalize(text)))
        for character in needed:
            if character not in self.pieces:
                self._add(character, self.lowest)
            elif (piece := self.pieces[character]).type == piece.UNUSED:
                piece.type, piece.score = piece.NORMAL, self.lowest
        self._reload()
        return needed

    def words_of(self, lines: Iterable[str]) -> Counter[Word]:
        """Counts the words of a text, each as its pieces."""
        words = Counter(word for line in lines for word in line.split())
        counts: Counter[Word] = Counter()
        for ids, count in zip(self.tokenizer.encode(list(words), 1), words.values(), strict=True):
            counts[tuple(self.tokenizer.symbols[one] for one in ids)] += count
        return counts

    def add_subwords(self, lines: Iterable[str], kept_lines: Iterable[str]) -> None:
        """Joins the pieces that follow each other most often in `lines`, but none that `kept_lines` would use."""
        spec = self.model.trainer_spec
        if spec.model_type not in (spec.BPE, spec.UNIGRAM):
            return
        kept = {span for word in self.words_of(kept_lines) for span in _spans(word)}
        for first, second in continued_merges(self.words_of(lines), kept | self.pieces.keys()):
            self.lowest -= 1  # BPE applies the merges in the order of their scores, so these come last
            joint = self.pieces[first].score + self.pieces[second].score + BONUS
            self._add(first + second, self.lowest if spec.model_type == spec.BPE else joint)
            self.parts[first + second] = [*self.parts.get(first, [first]), *self.parts.get(second, [second])]
        self._reload()

    def _add(self, piece: str, score: float) -> None:
        self.pieces[piece] = self.model.pieces.add(piece=piece, score=score)

    def _reload(self) -> None:
        self.tokenizer = SentencePiece(sentencepiece.SentencePieceProcessor(model_proto=self.model.SerializeToString()))


def continued_merges(words: Mapping[Word, int], taken: Collection[str]) -> list[Pair]:
    """Goes on with byte-pair encoding (Sennrich et al. 2016) from the words' pieces. It makes none of `taken`."""
    spelled, uses = list(words), list(words.values())
    counts: Counter[Pair] = Counter()
    places: defaultdict[Pair, set[int]] = defaultdict(set)
    for place, word in enumerate(spelled):
        for pair in pairwise(word):
            counts[pair] += uses[place]
            places[pair].add(place)
    queue = sorted((-count, pair) for pair, count in counts.items())
    merges: dict[str, Pair] = {}
    while queue and -queue[0][0] >= LEAST_USES and len(merges) < MOST_SUBWORDS:
        count, pair = heapq.heappop(queue)
        subword = "".join(pair)
        if -count != counts[pair] or subword in taken or subword in merges or not LETTERS.fullmatch(subword):
            continue
        merges[subword], changed = pair, set()
        for place in places.pop(pair):
            before, spelled[place] = spelled[place], _merged(spelled[place], pair)
            for word, sign in ((before, -1), (spelled[place], 1)):
                for other in pairwise(word):
                    counts[other] += sign * uses[place]
                    places[other].add(place)
                    changed.add(other)
        for other in changed:
            heapq.heappush(queue, (-counts[other], other))
    return list(merges.values())


def _merged(word: Word, pair: Pair) -> Word:
    pieces: list[str] = []
    for piece in word:
        if pieces and (pieces[-1], piece) == pair:
            pieces[-1] += piece
        else:
            pieces.append(piece)
    return tuple(pieces)


def _spans(word: Word) -> list[str]:
    """Lists what runs of two or more of a word's pieces spell, as far as a subword could reach."""
    return ["".join(word[start:end]) for start in range(len(word)) for end in range(start + 2, len(word) + 1)[:16]]
