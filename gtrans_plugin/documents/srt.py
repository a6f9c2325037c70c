"""SubRip subtitles. Only the lines of text are written anew."""

import re

from ..errors import require
from ..text.encodings import LINE, FileError, decode
from .job import Job
from .subtitles import TIMES, Cue, Syntax, translate_cues

SHOWN_CHARACTERS = 200  # of each line, to the parser, whose time is quadratic in a run of spaces or digits


def rewrite(data: bytes | str, job: Job) -> bytes:
    srt = require("srt", "documents", "an SRT file")
    file = decode(data)
    lines = LINE.findall(file.text)
    numbers = [number for number, line in enumerate(lines, start=1) if line.strip()]
    text = "".join(lines[number - 1].strip()[:SHOWN_CHARACTERS] + "\n" for number in numbers)
    try:
        cues = [
            Cue(cue.start.total_seconds(), cue.end.total_seconds(), len(LINE.findall(cue.content)))
            for cue in srt.parse(text)
        ]
    except srt.SRTParseError as error:
        line = numbers[min(text.count("\n", 0, error.expected_start), len(numbers) - 1)]
        raise FileError("not SRT: expected a cue's number and its times", line) from None
    except (srt.TimestampParseError, OverflowError):
        raise FileError("not SRT: a time is out of range") from None
    return file.encode(translate_cues(lines, cues, Syntax(str, _as_text), job))


def _as_text(text: str) -> str:
    """SRT has no escapes, so signs that players would obey give way to others that look like them."""
    text = re.sub(r"<(?=[a-zA-Z\d/])", "\u2039", text).replace("{\\", "(\\")
    return re.sub(r"-[ -]*>", "\u2192", text) if TIMES.search(text) else text
