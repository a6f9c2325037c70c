"""A name comes out as it went in, where the two languages share a script.

A model has learned what to do with the words that it met often, `Monday` and `Germany` among them. So only a
capitalised word that is strange to it, or that both languages write alike, is taken for a name.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher

import regex

from ...text.casing import WORD
from ...text.lexicon import Lexicon
from ...text.marked import Edit, Marked, Span
from ...text.tokenizers import UNKNOWN_MARK
from ...text.words import shared_start
from . import Fault, Languages, quoted

WEIGHT = 2
LEAST_LIKENESS = 0.6
LONGEST_GERMAN_NAME = 10  # letters; a longer strange word is most likely a compound
# In other languages a name's ending may change with its place in the sentence.
NAMES_KEEP_THEIR_ENDINGS = {"af", "ca", "da", "de", "en", "es", "fr", "gl", "id", "it", "nb", "nl", "no", "pt", "sv"}
_CAPITALISED = regex.compile(r"(?<![\p{L}\p{M}\d])\p{Lu}[\p{L}\p{M}]{2,}+(?!\d)")
# After a title any word is a name, even `Koch`. But `eine Frau` is a woman.
_AFTER_A_TITLE = regex.compile(
    r"\b(?:Mrs?\.?|Ms\.?|Dr\.|Prof\.|Mme|(?:Herrn?|Frau)(?<!\b(?:\p{L}++e[mnr]?|[Ee]in|[Dd]er|zur) \w++)) "
    r"(\p{Lu}\p{Ll}{2,}+)(?![\w.]\w|\.\s\p{Lu})"
)
# Where all nouns have a capital, one that follows an article, a number or an adjective's ending is no name.
_BEFORE_A_NOUN = regex.compile(
    r"(?r)(?:\b(?:\p{L}?ein|das|ihr|[aiu]m|[ai]ns|zu[mr]|vom|beim|\d+\.?)|\b\p{Ll}++(?<=\w\we[mnrs]?)|[-\ufffc]"
    r"|\b(?:Ein(?:e[mnrs]?)?|D(?:e[mnrs]|ie|as))) ?$"
)


def find_faults(source: Marked, result: Marked, languages: Languages) -> Iterator[Fault]:
    own, target = languages
    names = [word for word in _CAPITALISED.finditer(source.prose) if _may_be_a_name(word[0], languages)]
    if not target.has_capitals:
        return
    for word in _AFTER_A_TITLE.finditer(source.prose):
        if word[1][:-1] not in result.prose and _main_script(result) == _script(word[1][0]):  # its ending may change
            hidden = (Span(word.start(1), word.end(1), word[1]),)
            yield Fault(f"the name {quoted(word[1])} is missing", WEIGHT, hide=hidden)
    if not (names := [word for word in names if not _is_in(word[0], result.prose)]):
        return
    given = set(WORD.findall(source.prose))
    found = [word for word in WORD.finditer(result.prose) if word[0] not in given and not _is_broken(word)]
    script = _main_script(result)
    inflects = not NAMES_KEEP_THEIR_ENDINGS.issuperset([own.language, target.language])
    for word in names:
        name = word[0]
        if script and script != _script(name[0]):
            continue
        likeness = {other: _likeness(name, other[0]) for other in found}
        nearest = max(
            (other for other in found if likeness[other] >= LEAST_LIKENESS), key=likeness.__getitem__, default=None
        )
        twin = nearest[0] if nearest else ""
        if inflects and twin and shared_start(name, twin) >= max(3, min(len(name), len(twin)) - 3):
            continue
        if twin and twin.casefold() != name.casefold() and _is_translation(twin, name, languages):
            continue
        reason, hidden = f"the name {quoted(name)} is missing", (Span(word.start(), word.end(), name),)
        is_twin_a_name = twin[:1].isupper() and not target.capitalises_nouns and target.is_strange(twin)
        if nearest and is_twin_a_name and own.casing:
            found.remove(nearest)
            yield Fault(reason, WEIGHT, (Edit(nearest.start(), nearest.end(), name),), hide=hidden)
        elif is_twin_a_name or (
            _stands_like_a_name(word, own) and (own.casing or not inflects or _is_spelled_out(name, own))
        ):
            yield Fault(reason, WEIGHT, hide=hidden, is_suspicion=own.capitalises_nouns or not own.casing)


def _is_translation(twin: str, name: str, languages: Languages) -> bool:
    """A word that only looks like the name, as `DDR` does like Sorbian `NDR`. Another name is in both languages."""
    own, target = languages
    return target.has_the_form(twin) and not (own.has_the_form(name) and own.has_the_form(twin))


def _is_broken(word: regex.Match) -> bool:
    """Whether it is only the part of a word before or after an unknown token."""
    return UNKNOWN_MARK in word.string[max(word.start() - 1, 0) : word.end() + 1]


def _is_in(name: str, text: str) -> bool:
    """As a whole word, or with the `s` of a genitive."""
    return any(not after.removeprefix("s")[:1].islower() for after in text.split(name)[1:])


def _is_spelled_out(name: str, own: Lexicon) -> bool:
    return len(name) < 2 * len(own.subwords(name))


def _may_be_a_name(word: str, languages: Languages) -> bool:
    return languages.source.is_strange(word) or all(side.has_the_form(word) for side in languages)


def _stands_like_a_name(word: regex.Match, own: Lexicon) -> bool:
    name, text = word[0], word.string
    if name.isupper():
        return True
    if own.capitalises_nouns:
        is_compound = len(name) > LONGEST_GERMAN_NAME or text.startswith("-", word.end())
        return not (is_compound or _BEFORE_A_NOUN.search(text, max(word.start() - 40, 0), word.start()))
    starts_sentence = text[max(word.start() - 3, 0) : word.start()].rstrip(" ")[-1:] in ("", *'.!?:"„“«(')
    return not starts_sentence or own.has_the_form(name)


def _likeness(first: str, second: str) -> float:
    first, second = first.casefold(), second.casefold()
    mean = (len(first) + len(second)) / 2
    if min(len(first), len(second)) < 0.8 * mean or sum(map(second.__contains__, first)) < LEAST_LIKENESS * mean:
        return 0
    return SequenceMatcher(None, first, second).ratio()


def _main_script(text: Marked) -> str | None:
    scripts = Counter(_script(letter) for letter in text.prose[:50] if letter.isalpha())
    return max(scripts, key=scripts.__getitem__, default=None)


def _script(letter: str) -> str:
    return unicodedata.name(letter, "").partition(" ")[0]
