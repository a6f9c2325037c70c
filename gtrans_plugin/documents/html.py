"""HTML, block by block. Only translated text is written anew, so all else stays as it is, byte for byte."""

import html
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from html.parser import HTMLParser
from itertools import accumulate

from ..text.encodings import FileError, decode
from ..text.layout import has_letters
from .job import Job
from .segment import Code, Piece


def _names(names: str) -> frozenset[str]:
    return frozenset(names.split())


BLOCKS = _names(
    "address article aside blockquote body button caption center col colgroup datalist dd desc details dialog dir div "
    "dl dt fieldset figcaption figure footer form frame frameset h1 h2 h3 h4 h5 h6 head header hgroup hr html iframe "
    "legend li link main menu meta nav noframes noscript ol optgroup option p pre search section select summary table "
    "tbody td template textarea tfoot th thead title tr ul"
)
VOID = _names("area base br col embed frame hr img input link meta param source track wbr")
KEPT = _names("code kbd math pre rp rt samp script style svg textarea tt var xmp")
UNSEEN = _names("rp rt script style svg")  # no words of a sentence
# The elements whose end tag may be left out, and the start tags that then end them.
_CELLS = _names("td th tr tbody tfoot")
ENDED_BY = {
    "p": BLOCKS - _names("button select textarea iframe template noscript option optgroup link meta title desc"),
    "li": _names("li"),
    "dt": _names("dt dd"),
    "dd": _names("dt dd"),
    "option": _names("option optgroup"),
    "rt": _names("rt rp"),
    "rp": _names("rt rp"),
    "td": _CELLS,
    "th": _CELLS,
    "tr": _names("tr tbody tfoot"),
    "head": _names("body"),
}
TEXT_ATTRIBUTES = _names("alt title placeholder aria-label")
TEXT_METADATA = _names("description og:title og:description twitter:title twitter:description")

_DECLARED = re.compile(rb"""<(?:meta\s[^<>]*?charset|\?xml\s[^<>]*?encoding)\s*=\s*["']?([\w:.-]+)""", re.I)
# As browsers read these names. A declaration that can be read as ASCII is not in UTF-16.
_MEANT = dict.fromkeys(("iso-8859-1", "latin1", "us-ascii"), "cp1252") | {"gb2312": "gbk", "utf-16": "utf-8"}
_ATTRIBUTE = re.compile(r"""(?<=[\s"'/])([^\s/>="']+)(?:\s*=\s*("[^"]*"|'[^']*'|[^\s>]*))?""")
_SPACES = re.compile(r"[ \t\r\n\f]+")
_TEMPLATE = re.compile(r"(\{\{[^{}]*\}\}|\{%[^{}]*%\})")  # its quotation marks and signs must not be escaped anew


@dataclass
class Token:
    kind: str  # `start`, `end`, `empty` for `<a/>`, `text` or `other`
    line: int
    start: int
    name: str = ""
    attributes: dict[str, str | None] = field(default_factory=dict)
    raw: str = ""

    @property
    def language(self) -> str | None:
        return self.attributes.get("lang") or self.attributes.get("xml:lang")

    def is_kept(self, job: Job) -> bool:
        return self.translates is False or job.is_foreign(self.language)

    @property
    def translates(self) -> bool | None:
        """What the element says about its own text. None leaves that to the element around it."""
        wish = (self.attributes.get("translate", "inherit") or "yes").lower()
        if wish == "no" or "notranslate" in (self.attributes.get("class") or "").split():
            return False
        return True if wish == "yes" and self.name not in UNSEEN else False if self.name in KEPT else None


class Tokens(HTMLParser):
    """The parser's events with their places, so that their `raw` texts add up to the whole."""

    def __init__(self, text: str, first_line: int = 1) -> None:
        super().__init__()
        self.found = [Token("other", first_line, 0)]
        self._first_line = first_line
        self._line_starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
        try:
            self.feed(text)
        except AssertionError as error:  # its word for a section such as `<![x[`
            raise FileError(f"not HTML: {error}", self._line) from None
        # Closing would take an unfinished tag for text, in quadratic time.
        if re.match("<[a-zA-Z/!?]", self.rawdata) or self.cdata_elem:
            raise FileError(f"{self.cdata_elem or 'a tag, a quotation or a comment'} is never closed", self._line)
        self.close()
        for token, end in zip(self.found, [*(one.start for one in self.found[1:]), len(text)], strict=True):
            token.raw = text[token.start : end]

    @property
    def _line(self) -> int:
        return self.getpos()[0] + self._first_line - 1

    def _add(self, kind: str, name: str = "", attributes: list[tuple[str, str | None]] | None = None) -> None:
        line, column = self.getpos()
        if not kind == self.found[-1].kind == "text":
            start = self._line_starts[line - 1] + column
            self.found.append(Token(kind, self._line, start, name, dict(reversed(attributes or []))))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._add("empty" if tag in VOID else "start", tag, attrs)

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._add("empty", tag, attrs)

    def handle_endtag(self, tag: str) -> None:
        self._add("end", tag)

    def handle_data(self, data: str) -> None:
        self._add("text")

    def handle_comment(self, data: str) -> None:
        self._add("other")

    handle_decl = handle_pi = unknown_decl = handle_comment  # type: ignore[assignment]


def rewrite(data: bytes | str, job: Job) -> bytes:
    declared = _DECLARED.search(data[:4096]) if isinstance(data, bytes) else None
    name = declared[1].decode().lower() if declared else None
    file = decode(data, _MEANT.get(name or "", name))
    return file.encode(translate_html(file.text, job), "xmlcharrefreplace")


def translate_html(text: str, job: Job, first_line: int = 1) -> str:
    output: list[str] = []
    run: list[tuple[Token, bool]] = []
    for token, translates in _with_wishes(Tokens(text, first_line).found, job):
        if token.name == "html":
            job.require_source(token.language, token.line)
        if token.kind in ("start", "empty") and translates:
            token.raw = translate_tag(token, job)
        if token.name in BLOCKS or token.raw[:9].lower() == "<!doctype":
            output += [_translate_inline(run, job), token.raw]
            run = []
        else:
            run.append((token, translates))
    return "".join([*output, _translate_inline(run, job)])


def translate_tag(tag: Token, job: Job) -> str:
    """A start tag with the attributes that people read translated, and with the new language."""
    given, new = tag.attributes, {}
    names = set(TEXT_ATTRIBUTES)
    if tag.name in ("optgroup", "option", "track"):
        names.add("label")
    if tag.name == "meta" and (given.get("name") or given.get("property") or "").lower() in TEXT_METADATA:
        names.add("content")
    if (
        tag.name == "input"
        and (given.get("type") or "").lower() in ("button", "submit", "reset")
        and "name" not in given
    ):
        names.add("value")
    for name, value in reversed(given.items()):
        if name in names and value and not _TEMPLATE.search(value):
            if pieces := job.translate([_SPACES.sub(" ", value)], tag.line):
                new[name] = "".join(map(str, pieces))
        elif (
            name in ("lang", "xml:lang") and value != job.target and (tag.name == "html" or job.is_source(value or ""))
        ):
            new[name] = job.target

    def replaced(found: re.Match[str]) -> str:
        value = new.pop(found[1].lower(), None)
        return found[0] if value is None else f'{found[1]}="{html.escape(value)}"'

    return _ATTRIBUTE.sub(replaced, tag.raw) if new else tag.raw


def code_of(tag: Token) -> Code:
    if tag.name == "br":
        return Code("break", tag.raw)
    if tag.kind in ("start", "end"):
        return Code("open" if tag.kind == "start" else "close", tag.raw, tag.name)
    return Code("mark", tag.raw)


def _with_wishes(tokens: list[Token], job: Job) -> Iterator[tuple[Token, bool]]:
    """Each token, and whether it is part of an element that is translated."""
    opened: list[tuple[str, bool, bool]] = [("", True, False)]
    counts: Counter[str] = Counter()
    for token in tokens:
        while token.kind in ("start", "empty") and token.name in ENDED_BY.get(opened[-1][0], ()):
            counts[opened.pop()[0]] -= 1
        translates = opened[-1][1] if token.translates is None or token.kind == "end" else token.translates
        is_foreign = job.is_foreign(token.language) if token.language else opened[-1][2]
        if token.kind == "start":
            opened.append((token.name, translates, is_foreign))
            counts[token.name] += 1
        while token.kind == "end" and counts[token.name]:
            name, translates, is_foreign = opened.pop()
            counts[name] -= 1
            if name == token.name:
                break
        yield token, translates and not is_foreign


def _translate_inline(run: list[tuple[Token, bool]], job: Job) -> str:
    """What lies between two tags of blocks. Links with no words between them are a menu, and not a sentence."""
    links: list[list[tuple[Token, bool]]] = [[]]
    is_in_link = False
    for token, translates in run:
        if token.kind == "text" and translates and not is_in_link and has_letters(html.unescape(token.raw)):
            return _translate_run(run, job)
        follows_link = not is_in_link and any(one.name == "a" for one, _ in links[-1][-1:])
        if follows_link or (token.name, token.kind) == ("a", "start"):
            links.append([])
        is_in_link = token.kind == "start" if token.name == "a" else is_in_link
        links[-1].append((token, translates))
    return "".join(_translate_run(link, job) for link in links if link)


def _translate_run(run: list[tuple[Token, bool]], job: Job) -> str:
    pieces: list[Piece] = []
    kept: list[Token] = []
    for token, translates in [*run, (Token("text", 0, 0), True)]:
        if not translates:
            kept.append(token)
            continue
        if kept:
            pieces.append(Code("mark" if kept[0].name in UNSEEN else "word", "".join(one.raw for one in kept)))
            kept = []
        pieces += _text_pieces(token.raw) if token.kind == "text" else [code_of(token)] if token.raw else []

    whole = "".join(token.raw for token, _ in run)
    line = next((token.line for token, _ in run if token.raw.strip()), 0)
    if (translated := job.translate(pieces, line)) is None:
        return whole
    text = "".join(html.escape(one, quote=False) if isinstance(one, str) else one.value for one in translated)
    spaces = " \t\r\n\f"
    start, end = len(whole) - len(whole.lstrip(spaces)), len(whole.rstrip(spaces))
    return whole[:start] + text.strip(spaces) + whole[end:]


def _text_pieces(raw: str) -> Iterator[Piece]:
    for is_template, part in enumerate(_TEMPLATE.split(raw)):
        if is_template % 2:
            yield Code("gap" if part.startswith("{%") else "word", part)
        else:
            yield _SPACES.sub(" ", html.unescape(part))
