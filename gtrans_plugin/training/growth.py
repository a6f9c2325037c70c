"""Gives a starting model the characters, the subwords and the language tag that the new corpus needs.

New symbols and their rows go at the end, so every old id keeps its meaning.
"""

import json
import re
import shutil
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..files import Claim
from ..store.checkpoint import model_flags, read_checkpoint, save_checkpoint_as
from ..store.folder import MODEL_NAME, companion_files, writing_folder
from ..store.vocabulary import load_codec, vocabulary_digests
from ..text.casing import casing_name
from ..text.codec import Codec
from ..text.extending import Extension
from ..text.lines import read_lines
from ..text.tags import is_name, name_of, tag_like
from ..text.tokenizers import SentencePiece, dictionary_name, save_tokenizers
from .finetuning import StartingModel
from .record import Grown

HAS_ROW_FOR_EACH_SYMBOL = re.compile(r"embed_tokens|embed_out|output_projection|final_logits")
MOST_LINES = 200_000  # that subwords are learned from

Origins = dict[str, list[str]]  # for each new symbol, those whose mean row it starts with; "" stands for all the old


def grow(start: StartingModel, files: Sequence[Path], output: Path) -> Grown:
    """Writes the model to the folder `output` with what the source's and the target's text need, if they need any."""
    state = read_checkpoint(start.folder / MODEL_NAME)
    flags: Any = model_flags(state)
    codecs = [load_codec(start.folder, language) for language in start.own_languages]
    dictionaries = [codec.dictionary for codec in codecs]
    sizes, is_joint = list(map(len, dictionaries)), dictionaries[0].symbols == dictionaries[1].symbols

    tokenizers, wanted = _extended(start, codecs, files)
    tags = _add_languages(start, flags, Codec(tokenizers[0], dictionaries[0]))
    needs = [wanted[0] | wanted[1] | tags] * 2 if is_joint else [own | tags for own in wanted]
    new = [{one: own[one] for one in own if one not in known} for own, known in zip(needs, dictionaries, strict=True)]
    symbols = (new[0] | new[1]).keys() - tags.keys()
    characters = sorted(one for one in symbols if len(one) == 1)
    is_changed = any(
        tokenizer.files != codec.tokenizer.files for tokenizer, codec in zip(tokenizers, codecs, strict=True)
    )
    is_written = bool(any(new) or is_changed or start.new_languages)
    grown = Grown(characters, len(symbols) - len(characters), list(tags), max(map(len, new)), is_written)
    if not is_written:
        return grown

    for dictionary, own in zip(dictionaries, new, strict=True):
        for symbol in own:
            dictionary.add_symbol(symbol, n=0)
    longer: dict[int, Tensor] = {}  # tied tables stay so
    for name, rows in state["model"].items():
        side = int(not name.startswith("encoder."))
        if HAS_ROW_FOR_EACH_SYMBOL.search(name) and rows.shape[:1] == (sizes[side],):
            if rows.data_ptr() not in longer:
                longer[rows.data_ptr()] = _with_new_rows(rows, new[side], dictionaries[side].indices)
            state["model"][name] = longer[rows.data_ptr()]
    flags["vocabulary_digest"] = vocabulary_digests(*(dictionary.symbols for dictionary in dictionaries))[0]
    _write(start, state, list(map(Codec, tokenizers, dictionaries)), output)
    return grown


def _extended(start: StartingModel, codecs: Sequence[Codec], files: Sequence[Path]) -> tuple[list[Any], list[Origins]]:
    """Gives each side's tokeniser, and the pieces that its text then needs. Only SentencePiece's can grow."""
    is_shared = codecs[0].tokenizer.files == codecs[1].tokenizer.files
    tokenizers: list[Any] = [codec.tokenizer for codec in codecs]
    wanted: list[Origins] = [{}, {}]
    for sides in ([0, 1],) if is_shared else ([0], [1]):
        if not isinstance(tokenizers[sides[0]], SentencePiece):
            continue
        extension, text = Extension(tokenizers[sides[0]]), {side: _sample(files[side]) for side in sides}
        characters = extension.add_characters({one for side in sides for one in characters_of(files[side])})
        needed = {one: ["", unicodedata.normalize("NFD", one)[0]] for one in characters}  # halfway to its base letter
        if unknown := [side for side in sides if not start.knows(start.languages[side])]:
            kept = (line for side in sides if side not in unknown for line in text[side])
            extension.add_subwords((line for side in unknown for line in text[side]), kept)
        # A published model's dictionary may lack some of its tokeniser's pieces.
        used = {piece for side in sides for word in extension.words_of(text[side]) for piece in word}
        needed |= {piece: list(piece) for piece in sorted(used - needed.keys() - extension.parts.keys())}
        needed.pop(extension.tokenizer.symbols[extension.tokenizer.processor.unk_id()], None)
        for side in sides:
            tokenizers[side], wanted[side] = extension.tokenizer, needed | extension.parts
    return tokenizers, wanted


def characters_of(path: Path) -> set[str]:
    characters: set[str] = set()
    for line in read_lines(path):
        characters.update(line)
    return characters


def _sample(path: Path) -> list[str]:
    return list(islice(read_lines(path), MOST_LINES))


def _add_languages(start: StartingModel, flags: dict[str, Any], codec: Codec) -> Origins:
    """Enters each new language among the model's flags, if its prompt or its tags name it, and gives the new tags."""
    tags: Origins = {}
    for language in start.unnamed_languages:
        known = json.loads(flags["language_symbols"])
        related = [known[start.like]] if start.like else list(known.values())
        *before, last = related[0].split()
        if not is_name(related[0]):
            known[language] = " ".join([*before, tag := tag_like(last, language)])
            tags[tag] = [symbols.split()[-1] for symbols in related]
        elif start.like:
            known[language] = related[0]
        else:
            known[language] = " ".join(codec.dictionary[one] for one in codec.encode([name_of(language)])[0][:-1])
        flags["language_symbols"] = json.dumps(known, ensure_ascii=False)
    return tags


def _with_new_rows(old: Tensor, origins: Origins, indices: Mapping[str, int]) -> Tensor:
    """A mean of rows is never predicted before the likeliest of them, so the model's predictions hardly change."""
    mean = old.mean(dim=0)
    rows = torch.cat([old, mean.expand(len(origins), *mean.shape)])
    for symbol, parts in origins.items():
        rows[indices[symbol]] = torch.stack([rows[indices[one]] if one in indices else mean for one in parts]).mean(0)
    return rows


def _write(start: StartingModel, state: dict[str, Any], codecs: Sequence[Codec], output: Path) -> None:
    source, target = start.languages
    state["cfg"]["task"] |= {"source_lang": source, "target_lang": target}
    description = replace(start.description, source_languages=[source], target_languages=[target])
    with writing_folder(output, description, Claim(description.origin or "", overwrite=True)) as staging:
        save_checkpoint_as(state, staging / MODEL_NAME)
        save_tokenizers({source: codecs[0].tokenizer, target: codecs[1].tokenizer}, staging)
        for language, codec in zip(start.languages, codecs, strict=True):
            codec.dictionary.save(str(staging / dictionary_name(language)))
        replaced = {casing_name(language) for language in start.own_languages if language not in start.languages}
        for companion in companion_files(start.folder):
            if companion.name not in replaced:
                shutil.copyfile(companion, staging / companion.name)
