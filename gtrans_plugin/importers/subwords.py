"""A published translator's subwords as SentencePiece's own model, and as `transformers` lists them."""

import base64
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import sentencepiece
from sentencepiece import sentencepiece_model_pb2

from ..errors import InputError
from ..text.symbols import SPECIAL
from ..text.tokenizers import SentencePiece
from .published import Published

Subwords: Any = sentencepiece_model_pb2.ModelProto
Piece, Kinds = Subwords.SentencePiece, sentencepiece_model_pb2.TrainerSpec
IMAGINED_TOKENS = 10**9  # the size of the text that a dictionary's counts are estimated for


def read_subwords(published: Published, name: str) -> Subwords:
    """`transformers` 5 saves some tokenisers without their SentencePiece file, which is then made again."""
    if path := published.file(name):
        return Subwords.FromString(path.read_bytes())
    if not hasattr(published.tokenizer, "backend_tokenizer"):
        raise InputError(f"{published.name} has no {name}")
    stored = json.loads(published.tokenizer.backend_tokenizer.to_str())
    words, model = stored["model"]["vocab"], Subwords()
    is_bpe = stored["model"]["type"] == "BPE"
    model.trainer_spec.model_type = Kinds.BPE if is_bpe else Kinds.UNIGRAM
    model.normalizer_spec.precompiled_charsmap = next(_character_maps(stored["normalizer"]), b"")
    added = {token["content"] for token in stored["added_tokens"]} - set(SPECIAL)
    for word, score in ((word, -words[word]) for word in sorted(words, key=words.get)) if is_bpe else words:
        if word not in added:
            kind = Piece.UNKNOWN if word == "<unk>" else Piece.CONTROL if word in SPECIAL else Piece.NORMAL
            model.pieces.add(piece=word, score=score, type=kind)
    return model


def _character_maps(normaliser: dict[str, Any] | None) -> Iterator[bytes]:
    for step in (normaliser or {}).get("normalizers", [normaliser or {}]):
        if step.get("precompiled_charsmap"):
            yield base64.b64decode(step["precompiled_charsmap"])


def as_tokenizer(model: Subwords) -> SentencePiece:
    return SentencePiece(sentencepiece.SentencePieceProcessor(model_proto=model.SerializeToString()))


def with_symbols(model: Subwords, symbols: Iterable[str]) -> Subwords:
    """Adds the symbols that a joint vocabulary has beside one side's pieces, so that they can be read and written.

    Only single characters take part in cutting a text, and they do only where no piece would.
    """
    own, lowest = {one.piece for one in model.pieces}, min(one.score for one in model.pieces)
    is_unigram = model.trainer_spec.model_type == Kinds.UNIGRAM
    for symbol in symbols:
        if is_unigram and symbol not in own:
            model.pieces.add(piece=symbol, score=lowest, type=Piece.NORMAL if len(symbol) == 1 else Piece.UNUSED)
    return model


def estimated_counts(models: Sequence[Subwords]) -> dict[str, int]:
    """Estimates how often each piece occurs: from a unigram model's probabilities, or else by Zipf's law."""
    counts: dict[str, int] = {}
    for model in models:
        is_unigram = model.trainer_spec.model_type == Kinds.UNIGRAM
        for rank, one in enumerate((one for one in model.pieces if one.type == Piece.NORMAL), start=10):
            share = math.exp(min(one.score, 0)) if is_unigram else 0.1 / rank
            counts[one.piece] = counts.get(one.piece, 0) + round(share * IMAGINED_TOKENS)
    return counts


def scored_pieces(model: Subwords) -> list[tuple[str, float]]:
    return [(one.piece, one.score) for one in model.pieces]


def merges_of(model: Subwords) -> list[tuple[str, str]]:
    """Lists BPE's merges in order. SentencePiece joins any two neighbours that make a piece, the best piece first."""
    scores = {one.piece: one.score for one in model.pieces if one.type == Piece.NORMAL}
    cuts = (
        (word[:at], word[at:]) for word in sorted(scores, key=lambda word: -scores[word]) for at in range(1, len(word))
    )
    return [cut for cut in cuts if cut[0] in scores and cut[1] in scores]


def normalisation_of(model: Subwords) -> dict[str, bytes | None]:
    """Gives the keyword with which a tokeniser of `transformers` normalises as this model does."""
    return {"_spm_precompiled_charsmap": model.normalizer_spec.precompiled_charsmap or None}
