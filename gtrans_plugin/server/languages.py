"""The languages that are served: their names, the codes that clients have for them, and which one a text is in."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import langcodes

from ..errors import InputError
from ..text.identifier import NO_LANGUAGE, SURE, UNLIKELY, identify, label_of
from ..text.languages import base_language

Direction = tuple[str, str]

AUTO = "auto"
ALIASES = {"pb": "pt-BR", "zt": "zh-Hant"}  # LibreTranslate's own codes
LONGEST_CODE = 40
TARGET_ODDS = 5  # a text is left as it is only if it is so much likelier to be in the target language than in a source
MOST_GUESSES = 3


class Guess(NamedTuple):
    language: str
    confidence: float  # from 0 to 100, as in LibreTranslate


class Languages:
    def __init__(self, directions: Iterable[Direction]) -> None:
        self.directions = list(directions)
        self.codes = sorted({code for direction in self.directions for code in direction})

    def listed(self) -> list[dict[str, Any]]:
        return [
            described(code) | {"targets": sorted(b for a, b in self.directions if a == code)} for code in self.codes
        ]

    def sources(self, target: str) -> list[str]:
        return sorted(a for a, b in self.directions if b == target)

    def target(self, asked: str) -> str:
        return _match(asked, {b for _, b in self.directions})

    def source(self, asked: str, target: str) -> str:
        """The target itself will do: such a text comes back as it is."""
        try:
            return _match(asked, self.sources(target), f" as a source for {target}")
        except InputError:
            if _kin(asked, [target], exactly=True):
                return target
            raise

    def detect(self, text: str) -> list[Guess]:
        """The likeliest of the served languages."""
        chances = _Chances(text, self.codes)
        best, *others = sorted(self.codes, key=chances.of, reverse=True)[:MOST_GUESSES]
        return [chances.guess(best), *(guess for guess in map(chances.guess, others) if guess.confidence)]

    def detect_source(self, text: str, target: str) -> Guess:
        sources = self.sources(target)
        chances = _Chances(text, [*sources, target])
        source = max(sources, key=chances.of)
        if chances.of(target) > TARGET_ODDS * chances.of(source) and chances.guess(target).confidence > 50:
            return chances.guess(target)
        if label_of(source) is None:
            if sum(label_of(code) is None for code in sources) > 1:
                raise InputError(f"the language cannot be detected: give source, one of {', '.join(sources)}")
        elif chances.foreign_chance > SURE and chances.of(source) < UNLIKELY and chances.foreign != NO_LANGUAGE:
            raise InputError(
                f"the text seems to be in {name_of(chances.foreign)}, which is not translated into {name_of(target)} "
                "here; if it is not, name its language as the source"
            )
        return chances.guess(source)


class _Chances:
    """How likely a text is to be in each of some languages. `foreign` is the likeliest of all the others."""

    def __init__(self, text: str, codes: Collection[str]) -> None:
        self._found, labels = identify(text), set(map(label_of, codes))
        self.foreign = next((label for label in self._found if label not in labels), NO_LANGUAGE)
        self.foreign_chance = self._found.get(self.foreign, 0.0)
        self._total = self.foreign_chance + sum(self._found[label] for label in labels if label)

    def of(self, code: str) -> float:
        """The identifier takes a language that it does not know for some other."""
        return self._found[label] if (label := label_of(code)) else self.foreign_chance

    def guess(self, code: str) -> Guess:
        return Guess(code, float(round(100 * self.of(code) / self._total)) if label_of(code) else 0.0)


def described(code: str) -> dict[str, Any]:
    return {"code": code, "name": name_of(code)}


def name_of(code: str) -> str:
    try:
        return langcodes.Language.get(code).display_name() if langcodes.tag_is_valid(code) else code
    except ValueError:
        return code


def _match(asked: str, codes: Collection[str], role: str = "") -> str:
    if len(kin := _kin(asked, codes)) != 1:
        raise InputError(f"{asked[:LONGEST_CODE]} is not supported{role}")
    return kin[0]


def _kin(asked: str, codes: Collection[str], exactly: bool = False) -> list[str]:
    """`pt-br` finds `pt-BR`, and `zh-TW` finds `zh-Hant`. Failing that, `en-GB` finds `en`, and `pt` finds `pt-PT`."""
    asked = asked[:LONGEST_CODE]
    if asked in codes:
        return [asked]
    asked = ALIASES.get(asked.lower(), asked)
    if not (language := base_language(asked)):
        return []
    kin = [code for code in codes if base_language(code) == language]
    same = [code for code in kin if _in_full(code) == _in_full(asked)]
    return same if same or exactly else [code for code in kin if language in (asked.lower(), code)]


def _in_full(code: str) -> str:
    """With the script and the region that it implies."""
    return langcodes.Language.get(code).prefer_macrolanguage().maximize().to_tag()
