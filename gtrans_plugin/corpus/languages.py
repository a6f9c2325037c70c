"""Finds a language among the tags and names that files give their text."""

import locale
from collections.abc import Sequence

# Common names and three-letter codes that the standard library's table of locales lacks.
_MORE_NAMES = """bengali=bn chinese=zh farsi=fa hindi=hi indonesian=id persian=fa swahili=sw tamil=ta ukrainian=uk
    urdu=ur vietnamese=vi ara=ar ces=cs deu=de eng=en fas=fa fra=fr fre=fr ger=de hin=hi ita=it jpn=ja kor=ko nld=nl
    pol=pl por=pt rus=ru spa=es tur=tr ukr=uk zho=zh"""
MORE_NAMES = dict(entry.split("=") for entry in _MORE_NAMES.split())


def subtags(tag: str) -> list[str]:
    """`fr_FR` gives fr and fr, `pt-BR` pt and br, and `French` fr."""
    language, *rest = tag.casefold().replace("_", "-").split("-")
    language = MORE_NAMES.get(language, language)
    if len(language) > 3:
        language = locale.normalize(language).partition("_")[0]
    return [language, *rest]


def is_language(tag: str) -> bool:
    language, *rest = subtags(tag)
    is_known = language in locale.locale_alias or language in MORE_NAMES.values()
    return is_known and len(language) > 1 and all(part.isalnum() and len(part) <= 4 for part in rest)


def closest_tags(language: str, tags: Sequence[str]) -> list[int]:
    """The places of the tags that equal `language`, or else of those that only add or leave out a region or script."""
    wanted, found = subtags(language), [subtags(tag) for tag in tags]
    equal = [place for place, parts in enumerate(found) if parts == wanted]
    return equal or [
        place
        for place, parts in enumerate(found)
        if parts[0] == wanted[0]
        and (set(parts) <= set(wanted) or set(wanted) <= set(parts))
        and all(len(part) <= 4 for part in parts[1:])
    ]
