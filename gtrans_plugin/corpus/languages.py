"""Recognises a language by its code, or by its name in any language that `langcodes` knows."""

import re
import unicodedata
from contextlib import suppress
from enum import IntEnum
from functools import cache, lru_cache
from typing import Any

import langcodes
from langcodes import Language
from language_data import names
from language_data.util import data_filename

SHORTEST_STEM = 4  # letters of a name that `Deutscher` or `française` must start with


class Fit(IntEnum):
    """How well a file's word for a language fits the user's."""

    NONE = 0
    MENTIONED = 1  # `English sentences from the web`
    COMPATIBLE = 2  # it only adds or leaves out a region or a script
    SAME = 3
    LITERAL = 4  # it is the user's own word, which may be no known language's


@lru_cache(maxsize=1024)
def by_code(text: str) -> frozenset[Language]:
    """The language of a tag such as `pt-BR`, `ger` or `eng_Latn`, or nothing."""
    with suppress(ValueError):
        language = Language.get(text)
        if language.language and Language.make(language.language).is_valid() and not language.extlangs:
            return frozenset([language.prefer_macrolanguage()])
    return frozenset()


def by_name(text: str) -> frozenset[Language]:
    """The languages that the whole of `text` is a name of. `langcodes.find` would take `English is hard` for one."""
    return frozenset(language for code in _codes("language", text) for language in by_code(code))


def by_stem(word: str) -> frozenset[Language]:
    """The languages whose name a word starts with, as inflected forms do."""
    stems = _names("und", "language").prefixes(names.normalize_name(word))
    return frozenset(language for stem in stems if len(stem) >= SHORTEST_STEM for language in by_name(stem))


def qualified(language: Language, words: list[str]) -> Language | None:
    """Adds the region or script that `words` name, as `Germany`, `US` or `Latin` do. None if they name neither."""
    if not words:
        return language
    text, tag = " ".join(words), "-".join(words)
    for part in ("territory", "script"):
        if len(text) > 3 and (codes := _codes(part, text)):
            return language.update_dict({part: codes[0]})
    tagged = [one for one in by_code(f"{language.to_tag()}-{tag}") if one.is_valid()]
    repeated = [one for one in by_code(tag) | by_name(text) if one.language == language.language]  # `French (fr-CA)`
    return next(iter(tagged + repeated), None)


def fit(found: Language, wanted: str) -> Fit:
    """`wanted` is the user's code or name. `pt` is compatible with `pt-BR`, and `pt-PT` is not."""
    return max((_fit(found, one) for one in by_code(wanted) or by_name(wanted)), default=Fit.NONE)


def is_literal(text: str, wanted: str) -> bool:
    return text.casefold().replace("_", "-") == wanted.casefold().replace("_", "-")


def _fit(found: Language, wanted: Language) -> Fit:
    if found == wanted:
        return Fit.SAME
    # Codes such as `no` and `nb`, which stand for one written language, lie at a distance of 1.
    if found.language != wanted.language and langcodes.tag_distance(str(found.language), str(wanted.language)) > 1:
        return Fit.NONE
    regions_differ = found.territory and wanted.territory and found.territory != wanted.territory
    both_imply_scripts = all(one.script or one.territory for one in (found, wanted))
    scripts_differ = both_imply_scripts and found.maximize().script != wanted.maximize().script
    return Fit.NONE if regions_differ or scripts_differ else Fit.COMPATIBLE


def _codes(category: str, name: str) -> list[str]:
    """The table of all names keeps one meaning for each, so the English one counts too. `Yorùbá` finds `Yoruba`."""
    key = names.normalize_name(name)
    for spelling in (key, re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", key))):
        if codes := [code.decode() for table in ("en", "und") for code in _names(table, category).get(spelling, [])]:
            return codes
    return []


@cache
def _names(language: str, category: str) -> Any:
    return names.load_trie(data_filename(f"trie/{language}/name_to_{category}.marisa"))
