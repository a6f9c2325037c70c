"""What SRT and WebVTT share: a sentence over several cues is translated whole, and shared out among their lines."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import regex

from ..text.encodings import FileError
from ..text.layout import ends_sentence, has_letters
from .job import Job, joined
from .segment import Code, Piece, Segment

LONGEST_PAUSE = 2.0  # seconds between the cues of one sentence
MOST_LINES = 12  # that are translated together, where punctuation is missing
TIMES = re.compile(r"-->|^\s*\d+:\d+.{0,20}-[ -]* *>")  # a line that is meant to be a cue's times

_TAG = re.compile(r"(</?[a-zA-Z\d][^<>]*>|\{\\[^{}]*\})")
_NEW_VOICE = regex.compile(r"\p{Pd}|>>|[\[(\u266a\u266b#]|\p{Lu}[\p{Lu} ]+:")  # a speaker, a sound or a song


class Cue(NamedTuple):
    start: float
    end: float
    size: int  # its lines of text


class Syntax(NamedTuple):
    read: Callable[[str], str]
    write: Callable[[str], str]


@dataclass
class Line:
    index: int  # in the file
    cue: Cue
    segment: Segment

    @property
    def words(self) -> str:
        return "".join(piece for piece in self.segment.pieces if isinstance(piece, str))

    @property
    def voice(self) -> list[str]:
        return [one.value for one in self.segment.before if isinstance(one, Code) and one.name == "v"]


def translate_cues(lines: Sequence[str], cues: Iterable[Cue], syntax: Syntax, job: Job) -> str:
    """The file, whose `lines` have their ends, with the text of its `cues` translated."""
    result = list(lines)
    for group in _sentences(_text_lines(lines, cues, syntax)):
        pieces = [piece for line in group for piece in (Code("wrap", "\n"), *line.segment.pieces)][1:]
        if (translated := job.translate(pieces, group[0].index + 1)) is None:
            continue
        shares = _shares(translated)
        previous = group[0]
        for number, line in enumerate(group):
            # With too few words for all the lines, a cue loses a line, or shows the words of the cue before.
            is_dropped = number >= len(shares) and line.cue is previous.cue
            framed = line.segment.framed([] if is_dropped else shares[min(number, len(shares) - 1)])
            text = joined([syntax.write(one) if isinstance(one, str) else one for one in framed])
            if is_dropped:
                result[previous.index], result[line.index] = _with_text(result[previous.index], text, True), ""
            else:
                result[line.index], previous = _with_text(lines[line.index], text, False), line
    return "".join(result)


def _with_text(line: str, text: str, is_added: bool) -> str:
    old = line.rstrip("\r\n")
    return (old if is_added else "") + text + line[len(old) :]


def _text_lines(lines: Sequence[str], cues: Iterable[Cue], syntax: Syntax) -> Iterator[Line]:
    filled = (index for index, line in enumerate(lines) if line.strip())
    for cue in cues:
        next((index for index in filled if TIMES.search(lines[index])), None)
        for _, index in zip(range(cue.size), filled, strict=False):
            if TIMES.search(lines[index]):
                raise FileError("these times cannot be read", index + 1)
            yield Line(index, cue, Segment(_pieces(lines[index].rstrip("\r\n"), syntax), None))


def _pieces(line: str, syntax: Syntax) -> Iterator[Piece]:
    for is_tag, part in enumerate(_TAG.split(line)):
        name = re.match(r"</?([a-zA-Z]+)", part)
        if not is_tag % 2:
            yield syntax.read(part)
        elif name:
            yield Code("close" if part[1] == "/" else "open", part, name[1].lower())
        else:
            yield Code("mark", part)


def _sentences(lines: Iterable[Line]) -> Iterator[list[Line]]:
    group: list[Line] = []
    for line in lines:
        if group and (len(group) >= MOST_LINES or not _goes_on(group[-1], line)):
            yield group
            group = []
        group.append(line)
    yield from filter(None, [group])


def _goes_on(line: Line, following: Line) -> bool:
    before, after = line.words, following.words
    if not (has_letters(before) and has_letters(after)) or following.voice not in ([], line.voice):
        return False
    if following.cue is not line.cue and following.cue.start - line.cue.end > LONGEST_PAUSE:
        return False
    if _NEW_VOICE.match(after) or before.endswith(("]", ")", "\u266a", "\u266b")):
        return False
    return not ends_sentence(before) or after.lstrip(".… ")[:1].islower()


def _shares(pieces: Sequence[Piece]) -> list[list[Piece]]:
    """The pieces of each line. A style that runs on is closed at the line's end, and opened again in the next."""
    partners = Segment(pieces, None).partners
    cuts = [-1, *(at for at, one in enumerate(pieces) if isinstance(one, Code) and one.kind == "wrap"), len(pieces)]
    shares = []
    opened: list[Piece] = []
    for start, end in pairwise(cuts):
        share = [*opened, *pieces[start + 1 : end]]
        for piece in pieces[start + 1 : end]:
            if isinstance(piece, Code) and piece in partners:
                opened = [*opened, piece] if piece.kind == "open" else opened[:-1]
        shares.append([*share, *(partners[piece] for piece in reversed(opened))])
    return [share for share in shares if joined(share).strip()]
