"""The characters that a tokeniser's NFKC would turn into something else, as `m²` into `m2`, and the way back."""

from collections import Counter
from collections.abc import Iterator
from unicodedata import normalize

import regex

from .marked import Marked, Span

# Full-width forms, ligatures, ordinal marks and the like are left out: folded, they are still the same text.
_SIGN = (
    r"(?![ªº])(?:[\p{dt=super}\p{dt=sub}\p{dt=font}\p{dt=circle}\p{dt=square}\p{dt=fraction}]"
    r"|(?=\p{dt=compat})[\p{N}\p{So}\p{Sc}\p{Sm}])"
)
_LETTER = r"[\p{Cased}\p{N}]"
_SIGNS = regex.compile(_SIGN)
_WORD = regex.compile(rf"(?:{_LETTER}|{_SIGN})++")
ELLIPSIS = "\u2026"


def is_changed_by_folding(text: str) -> bool:
    return not text.isascii() and (ELLIPSIS in text or bool(_SIGNS.search(text)))


def folded(text: str) -> str:
    return _SIGNS.sub(lambda sign: normalize("NFKC", sign[0]), text)


def words_with_signs(text: Marked) -> Iterator[Span]:
    """The words outside the spans that folding would change."""
    if _SIGNS.search(text.prose):
        words = (word for word in _WORD.finditer(text.prose) if _SIGNS.search(word[0]))
        yield from (Span(word.start(), word.end(), word[0]) for word in words)


def unfoldable_words(text: str) -> dict[str, str]:
    """Each such word under its folded form, unless that form could stand for something else in the text too."""
    words, whole = Counter(span.output for span in words_with_signs(Marked(text))), folded(text)
    return {folded(word): word for word, count in words.items() if len(_alone(folded(word)).findall(whole)) == count}


def unfolded(translation: str, source: str) -> str:
    """The translation of a folded text, with the source's own forms of the words that came through."""
    for form, word in unfoldable_words(source).items():
        translation = _alone(form).sub(word, translation, count=source.count(word))
    return translation


def _alone(form: str) -> regex.Pattern[str]:
    return regex.compile(rf"(?<!{_LETTER}){regex.escape(form)}(?!{_LETTER})")
