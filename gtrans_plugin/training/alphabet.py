"""Gives a starting model the characters that the new corpus has and its vocabulary lacks.

Without them, fine-tuning would teach it to write the unknown symbol in their place.
"""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from ..files import staging_folder
from ..store.checkpoint import IN_FOLDER, model_flags, read_checkpoint, save_checkpoint_as
from ..store.folder import MODEL_NAME, companion_files
from ..store.vocabulary import load_codec, vocabulary_digests
from ..text.subwords import MODEL_FILE, hide_reserved, load_subwords
from ..text.tokenizers import dictionary_name

HAS_ROW_FOR_EACH_SYMBOL = re.compile(r"embed_tokens|embed_out|output_projection|final_logits")


def add_characters(model: Path, languages: tuple[str, str], characters: Iterable[str], output: Path) -> list[str]:
    """Writes the weights and the vocabulary with the missing characters to `output`, and returns those.

    It writes nothing if none is missing, or unless both languages share one SentencePiece vocabulary.
    """
    source, target = (load_codec(model, language).dictionary for language in languages)
    if not (model / MODEL_FILE).is_file() or source.symbols != target.symbols:
        return []
    subwords, size = load_subwords(model), len(target)
    written = subwords.normalize(hide_reserved(" ".join(characters)))
    missing = sorted(one for one in set(written) if subwords.piece_to_id(one) == subwords.unk_id())
    state = read_checkpoint(model / MODEL_NAME)
    shapes = {name: value.shape for name, value in state["model"].items()}
    tables = [name for name, shape in shapes.items() if HAS_ROW_FOR_EACH_SYMBOL.search(name) and shape[:1] == (size,)]
    if not (missing and tables):
        return []

    for character in missing:
        target.add_symbol(character, n=0)
    for name in tables:  # a new row starts as the mean, so that the model's predictions hardly change
        rows = state["model"][name]
        state["model"][name] = torch.cat([rows, rows.mean(dim=0).expand(len(target) - size, *rows.shape[1:])])
    flags: Any = model_flags(state)
    flags["vocabulary_digest"] = vocabulary_digests(target.symbols, target.symbols)[0]
    state.pop(IN_FOLDER, None)
    with staging_folder(output) as staging:
        save_checkpoint_as(state, staging / MODEL_NAME)
        (staging / MODEL_FILE).write_bytes(subwords.serialized_model_proto() + b"".join(map(_piece, missing)))
        for language in languages:
            target.save(str(staging / dictionary_name(language)))
        for companion in companion_files(model):
            shutil.copyfile(companion, staging / companion.name)
    return missing


def _piece(character: str) -> bytes:
    """Encodes one more entry of a SentencePiece model's list of pieces. Protocol buffers merge what is appended."""
    text = character.encode()
    first_field = 0x0A  # of the model, `pieces`; of a piece, its text
    return bytes([first_field, len(text) + 2, first_field, len(text)]) + text
