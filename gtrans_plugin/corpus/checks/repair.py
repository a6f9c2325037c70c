"""Repairs mojibake and stray HTML entities."""

import re

import ftfy
from ftfy.fixes import unescape_html

from ...text.lines import tidy

# ftfy is slow, so it sees only lines in which a byte of UTF-8 may have become a character of its own. The byte A0
# became a space when the line was tidied.
_STRAY_BYTE = "\x80-\u02ff\u2010-\u25ff"
_MAYBE_MOJIBAKE = re.compile(rf"[^\0-\x7f](?:[{_STRAY_BYTE}]|(?<=[{_STRAY_BYTE}])[^\0-\x7f]|(?<=[ÂÃÅ])(?: |$))")

_ENTITY = r"&#?[0-9A-Za-z]{1,24};"
_TAG = r"</?[A-Za-z][\w:.-]*(?: [^<>]*)?/?>"
_QUOTES = "\"'`«»\u2018-\u201f"
_SUBJECT = r"x?html|xml|entit(?:y|ies)|character references?|ampersands?|escaped? (?:as|with|it)"
# Signs that the entities are meant: markup, an entity in quotes of its own, and words for the subject outside a link.
_MEANT = re.compile(rf"{_TAG}|[{_QUOTES}(]{_ENTITY}[{_QUOTES})]|(?<![\w./])(?:{_SUBJECT})\b", re.IGNORECASE)
_BOTH_FORMS = (("& ", "&amp;"), ("<", "&lt;"), (">", "&gt;"))


def without_mojibake(text: str) -> str:
    """Turns `MÃ¤nner` into `Männer`."""
    if text.isascii() or not _MAYBE_MOJIBAKE.search(text):
        return text
    return tidy(ftfy.fix_encoding(text + " "))


def without_entities(source: str, target: str) -> tuple[str, str]:
    """Decodes a pair's entities, unless it is markup or speaks about them."""
    if not (re.search(_ENTITY, source) or re.search(_ENTITY, target)) or _are_meant(source) or _are_meant(target):
        return source, target
    return _decoded(source), _decoded(target)


def _are_meant(text: str) -> bool:
    return bool(_MEANT.search(text)) or any(plain in text and entity in text for plain, entity in _BOTH_FORMS)


def _decoded(text: str) -> str:
    for _ in range(3):  # text is sometimes escaped again, as in `&amp;quot;`
        text = unescape_html(text)
    return tidy(text)
