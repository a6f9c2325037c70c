"""The text of one paragraph, heading or cell of Markdown. A translation is parsed again, to prove its markup."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from ..errors import require
from ..text.encodings import FileError
from .html import Token, Tokens, code_of, translate_tag
from .job import Job
from .segment import Code, Kind, Piece

EMPHASIS = ("em", "strong", "s")
KEPT_RULES = ("backticks", "link", "image", "autolink", "html_inline", "footnote_ref", "math_inline")
DEEPEST = 30  # levels of lists, quotations and brackets; each adds to the time that a run of brackets takes
# What site generators and GitHub add to the language: each is copied, as a code of the group's kind.
_EXTENSION = re.compile(
    r"(?P<gap>^(?::::|!!! |\?\?\?\+? ).*|\[![A-Za-z]+\]|\{%[^{}]*%\}|\{\{[<%][^{}]*\}\})"
    r"|(?P<mark>\A\[[ xX]\](?= )|\{:? ?[#.][^{}\n]*\}|(?<![\w:]):[a-z][a-z\d_]+:(?!\w))"
    r"|(?P<word>\{[\w:-]+\}`[^`]+`|\{\{[^{}]*\}\}|\[\[[^\[\]\n]+\]\](?![(\[])|\[TOC\])",
    re.MULTILINE,
)
_LABEL = re.compile(r"^(?P<gap>\([^()\n]+\)=)$", re.MULTILINE)  # MyST's name for the block below it
# Ever more is escaped, until a translation reads as it is meant.
_ESCAPED = [
    re.compile(r"(<(?=[a-zA-Z/!?]))"),
    re.compile(
        r"\bhttps?://[^\s<>*\[\]`\\]+|([\\`*\[\]<~$]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|^[-+>#=]|(?<=^\d)[.)])"
    ),
    re.compile(r"([!-/:-@\[-`{-~])"),
]


@cache
def make_parser() -> Any:
    """Its tokens keep the text that they were read from, as `meta["raw"]`."""
    library, front_matter, footnote, dollarmath = (
        require(name, "documents", "a Markdown file")
        for name in ("markdown_it", *(f"mdit_py_plugins.{one}" for one in ("front_matter", "footnote", "dollarmath")))
    )
    parser = library.MarkdownIt("commonmark", {"maxNesting": DEEPEST}).enable(["table", "strikethrough"])
    parser.use(front_matter.front_matter_plugin)
    parser.use(footnote.footnote_plugin, inline=False, move_to_end=False, always_match_refs=True)
    parser.use(dollarmath.dollarmath_plugin, allow_space=False, allow_digits=False)

    parser.validateLink = lambda _: True  # nothing is rendered, so any target will do
    rules = parser.inline.ruler
    for name, rule in zip(rules.get_active_rules(), rules.getRules(""), strict=True):
        if name in KEPT_RULES:
            rules.at(name, _keeping_raw(rule, name))
    rules.after("image", "extension", _extension)
    rules.before("text", "label", partial(_extension, pattern=_LABEL))  # a parenthesis would start plain text
    return parser


def _keeping_raw(rule: Callable[[Any, bool], bool], name: str) -> Callable[[Any, bool], bool]:
    def kept(state: Any, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
        is_found = rule(state, silent)
        if is_found and not silent and len(state.tokens) > count:
            token = state.tokens[-1]
            token.meta["raw"] = state.src[start : state.pos]
            if name in ("link", "image"):
                opening = start + (name == "image")
                closing = state.md.helpers.parseLinkLabel(state, opening)
                target = state.src[closing : state.pos]
                # In `[words]`, the words also name the target, so they must stay beside their translation.
                token.meta["target"] = f"][{state.src[opening + 1 : closing]}]" if target in ("]", "][]") else target
        return is_found

    return kept


def _extension(state: Any, silent: bool, pattern: re.Pattern[str] = _EXTENSION) -> bool:
    found = pattern.match(state.src, state.pos, state.posMax)
    if not found or (silent and found[0].startswith("[")):  # a link's text may hold brackets, but no other link
        return False
    if not silent:
        state.push("extension", "", 0).meta = {"raw": found[0], "kind": found.lastgroup}
    state.pos = found.end()
    return True


@dataclass
class Inline:
    place: str  # `paragraph`, `heading` or `cell`
    environment: dict[str, Any]  # the file's link references
    job: Job
    line: int

    def translate(self, tokens: Sequence[Any]) -> str | None:
        """The new Markdown, or None if it stays as it is."""
        changes = [self._translate_within(token) for token in tokens]
        pieces = list(_pieces(tokens, self.job))
        translated = self.job.translate(pieces, self.line) or (pieces if any(changes) else None)
        if translated is None:
            return None
        for attempt in (translated, _unwrapped(translated), _with_html_emphasis(_unwrapped(translated))):
            for escaped in _ESCAPED:
                text = _written(attempt, escaped)
                if self._reading(text) == _outline(attempt):
                    return text
        self.job.doubt("the translation cannot be written with this markup, so the source is kept")
        return None

    def _translate_within(self, token: Any) -> bool:
        """An image's description and a tag's attributes are texts of their own."""
        old = token.meta.get("raw")
        if token.type == "image" and token.children:
            text = Inline("cell", self.environment, self.job, self.line).translate(token.children)
            if text is not None:
                text = text if text.count("[") == text.count("]") else re.sub(r"(?<!\\)[\[\]]", r"\\\g<0>", text)
                token.meta["raw"] = f"![{text}{token.meta['target']}"
        elif token.type == "html_inline" and (tag := _tag(old)).kind != "end" and not tag.is_kept(self.job):
            tag.line = self.line
            token.meta["raw"] = translate_tag(tag, self.job)
        return token.meta.get("raw") != old

    def _reading(self, text: str) -> str | None:
        parser, environment = make_parser(), {"references": self.environment.get("references", {})}
        if self.place == "cell":
            return _outline(list(_pieces(parser.parseInline(text, environment)[0].children, self.job)))
        if text.startswith("["):  # it may be a reference's definition, which must not join the file's
            environment["references"] = dict(environment["references"])
        tokens = parser.parse(f"# {text}" if self.place == "heading" else f"\n{text}", environment)
        is_alone = [token.type for token in tokens[::2]] == [f"{self.place}_open", f"{self.place}_close"]
        return _outline(list(_pieces(tokens[1].children, self.job))) if is_alone else None


def _pieces(tokens: Sequence[Any], job: Job) -> Iterator[Piece]:
    remaining = iter(enumerate(tokens))
    for index, token in remaining:
        raw = token.meta.get("raw", "")
        if token.type in ("text", "text_special"):
            yield token.content.replace("\n", " ")
        elif token.type == "softbreak":
            parts_lines = any(one.meta.get("kind") == "gap" for one in tokens[max(index - 1, 0) : index + 2])
            yield Code("gap" if parts_lines else "wrap", "\n")
        elif token.type == "hardbreak":
            yield Code("break", "  \n")
        elif token.tag in EMPHASIS:
            yield Code("open" if token.nesting > 0 else "close", token.markup, (token.tag,))
        elif token.markup == "autolink":
            yield Code("word", next(one for _, one in remaining if one.type == "link_close").meta["raw"])
        elif token.type in ("link_open", "link_close"):
            yield Code("open", "[", "link") if token.nesting > 0 else Code("close", token.meta["target"], "link")
        elif token.type == "html_inline":
            yield from _html_pieces(raw, tokens, index, remaining, job)
        else:
            kind: Kind = token.meta.get("kind") or ("mark" if token.type in ("image", "footnote_ref") else "word")
            yield Code(kind, raw)


def _html_pieces(
    raw: str, tokens: Sequence[Any], index: int, remaining: Iterator[tuple[int, Any]], job: Job
) -> Iterator[Piece]:
    """An element that is not translated, such as `kbd`, is one word with all that it holds."""
    tag = _tag(raw)
    if tag.kind != "start" or not tag.is_kept(job):
        yield code_of(tag)
        return
    depth, end = 1, index + 1
    for place, token in remaining:
        inner, end = _tag(token.meta["raw"]) if token.type == "html_inline" else None, place + 1
        depth += {"start": 1, "end": -1}.get(inner.kind, 0) if inner and inner.name == tag.name else 0
        if depth == 0:
            break
    inside = (
        one.meta.get("target") or one.meta.get("raw") or _ESCAPED[1].sub(_escape, one.content) or one.markup
        if one.type not in ("image", "softbreak", "link_open")
        else one.meta.get("raw", "[" if one.nesting else "\n")
        for one in tokens[index + 1 : end]
    )
    yield Code("word", raw + "".join(inside))


def _tag(raw: str) -> Token:
    with suppress(FileError):
        return Tokens(raw).found[-1]
    return Token("start" if raw[1:2].isalpha() else "other", 0, 0, re.split(r"\W", raw[1:])[0].lower(), raw=raw)


def _written(pieces: Sequence[Piece], escaped: re.Pattern[str]) -> str:
    return "".join(escaped.sub(_escape, one) if isinstance(one, str) else one.value for one in pieces).strip(" \n")


def _escape(found: re.Match[str]) -> str:
    return "\\" + found[0] if found[1] else found[0]


def _outline(pieces: Sequence[Piece]) -> str:
    """What must be the same in two readings: the markup, and the text between it without its spaces."""
    parts = (one if isinstance(one, str) else f"\0{one.value}\0" if one.value.strip() else "" for one in pieces)
    return "".join("".join(parts).split())


def _unwrapped(pieces: Sequence[Piece]) -> list[Piece]:
    return [" " if isinstance(one, Code) and one.kind == "wrap" else one for one in pieces]


def _with_html_emphasis(pieces: Sequence[Piece]) -> list[Piece]:
    """Asterisks do not work between a punctuation mark and a letter, as they often stand in Chinese."""
    return [
        Code(one.kind, f"<{'/' if one.kind == 'close' else ''}{one.name[0]}>")
        if isinstance(one, Code) and isinstance(one.name, tuple)
        else one
        for one in pieces
    ]
