"""Repairs mojibake and stray HTML entities, and tells where characters are lost for good."""

import re

import ftfy
import regex
from ftfy.badness import is_bad
from ftfy.fixes import unescape_html

from ...text.lines import tidy
from ..scripts import LATIN, count_scripts

# ftfy is slow, so it sees only lines in which a byte of UTF-8 may have become a character of its own. Another tool
# may have made a space of the byte A0.
_STRAY_BYTE = "\x80-\u02ff\u2010-\u25ff"
_MAYBE_MOJIBAKE = re.compile(rf"[^\0-\x7f](?:[{_STRAY_BYTE}]|(?<=[{_STRAY_BYTE}])[^\0-\x7f]|(?<=[ÂÃÅ])(?: |$))")
# What UTF-8 becomes on a computer that is set up for these scripts. ftfy knows those for Latin, Greek and Cyrillic.
_CODE_PAGES = {
    "\u0600-\u06ff": ["sloppy-windows-1256"],
    "\u0590-\u05ff": ["sloppy-windows-1255"],
    "\u0e00-\u0e7f": ["sloppy-cp874"],
    "\u4e00-\u9fff": ["gbk", "cp932", "cp950", "cp949"],
}
_HAS_SUCH_SCRIPT = re.compile(f"[{''.join(_CODE_PAGES)}]")
LEAST_MISREAD_BYTES = 12  # fewer may be UTF-8 by chance
MOST_BROKEN_BYTES = 0.25  # a code page with two bytes for a character loses some, where it has no such character

REPLACEMENT = "\N{REPLACEMENT CHARACTER}"
_QUESTION_MARKS = "?\uff1f\u061f\u037e¿"
_LINK = re.compile(r"(?<!\S)[^\s/=]*[/=]\S*")
# Question marks that end a word, or stand one space behind it as in French.
_ASKING = regex.compile(r"(?<=[^\s?] ?)\?{1,3}(?![?\p{Ll}])|(?<=\p{Ll} ?)\?{4,9}(?!\S)")
_WITHIN_WORD = regex.compile(r"\p{L}\?+\p{Ll}")

_ENTITY = r"&#?[0-9A-Za-z]{1,24};"
_TAG = r"</?[A-Za-z][\w:.-]*(?: [^<>]*)?/?>"
_QUOTES = "\"'`«»\u2018-\u201f"
_SUBJECT = r"x?html|xml|entit(?:y|ies)|character references?|ampersands?|escaped? (?:as|with|it)"
# Signs that the entities are meant: markup, an entity in quotes of its own, and words for the subject outside a link.
_MEANT = re.compile(rf"{_TAG}|[{_QUOTES}(]{_ENTITY}[{_QUOTES})]|(?<![\w./])(?:{_SUBJECT})\b", re.IGNORECASE)
_BOTH_FORMS = (("& ", "&amp;"), ("<", "&lt;"), (">", "&gt;"))

Pair = tuple[str, str]


def repair(source: str, target: str = "") -> tuple[Pair, Pair, Pair, bool]:
    """Gives a pair tidied, then without mojibake, then without entities, and tells whether it has lost characters."""
    legible = original = tidy(source), tidy(target)
    first, second = without_mojibake(source), without_mojibake(target)
    if first != source or second != target:
        legible = tidy(first or source), tidy(second or target)
    is_lost = first is None or second is None or has_lost_characters(*legible) or has_lost_characters(*legible[::-1])
    return original, legible, without_entities(*legible) if "&" in source or "&" in target else legible, is_lost


def without_mojibake(text: str) -> str | None:
    """Turns `MÃ¤nner` into `Männer`, and gives None if that is beyond repair. The text must not have been tidied."""
    if text.isascii():
        return text
    if letter := _HAS_SUCH_SCRIPT.search(text):
        for code_page in next(pages for letters, pages in _CODE_PAGES.items() if letters[0] <= letter[0] <= letters[2]):
            if (read := _read_as_utf8(text, code_page)) != text:
                return read
    if not _MAYBE_MOJIBAKE.search(text):
        return text
    fixed, steps = ftfy.fix_encoding_and_explain(text + " ")
    # A space may have been the byte A0 or 85. Only in Latin letters is the first much likelier.
    is_guessed = ("transcode", "restore_byte_a0") in (steps or ()) and count_scripts(fixed).keys() - {LATIN}
    return None if is_guessed or (steps and is_bad(fixed)) else fixed.removesuffix(" ")


def _read_as_utf8(text: str, code_page: str) -> str | None:
    """Real text in a code page is seldom UTF-8 for long, and is then a jumble of scripts."""
    data = text.encode(code_page, "ignore")
    read = data.decode(errors="ignore")
    broken, high = len(data) - len(read.encode()), len(data) - len(data.decode("ascii", "ignore"))
    is_wide = not code_page.startswith("sloppy")
    if high < LEAST_MISREAD_BYTES or broken > is_wide * MOST_BROKEN_BYTES * high:
        return text
    known, others = data.decode(code_page), "".join(one for one in read if not one.isascii())
    letters = max(count_scripts(others).values(), default=0)
    if len(known) < 0.9 * len(text) or letters < max(4, 0.7 * len(others)):
        return text
    return read if known == text and not broken else None


def has_lost_characters(text: str, translation: str) -> bool:
    """A program writes U+FFFD for a byte that it cannot read, and `?` for a letter that its encoding lacks."""
    if REPLACEMENT in text and (text.count(REPLACEMENT) > 1 or REPLACEMENT not in translation):
        return True
    if "?" not in text[:-1]:
        return False
    rest = _ASKING.sub("", _LINK.sub(" ", text) if "/" in text or "=" in text else text)
    stray = rest.count("?")
    if stray > max(3, sum(map(str.isalpha, rest))):
        return True
    return stray > sum(map(translation.count, _QUESTION_MARKS)) and (stray > 2 or bool(_WITHIN_WORD.search(rest)))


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
