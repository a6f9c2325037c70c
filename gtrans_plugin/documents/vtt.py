"""WebVTT subtitles. Only the lines of text are written anew."""

import html
import re
from functools import partial
from itertools import takewhile
from typing import Any

from ..errors import require
from ..text.encodings import LINE, FileError, decode
from .job import Job
from .subtitles import TIMES, Cue, Syntax, translate_cues


def rewrite(data: bytes | str, job: Job) -> bytes:
    file = decode(data)
    lines = LINE.findall(file.text)
    if not file.text.startswith("WEBVTT"):
        raise FileError("not WebVTT: it must start with WEBVTT", 1)
    # In WebVTT only an empty line ends a cue, but the parser also takes one of spaces for that.
    captions = _captions("".join(line for line in lines if line.strip() or not line.strip("\r\n")))
    times = [number for number, line in enumerate(lines, start=1) if TIMES.search(line)]
    if captions is None or len(captions) != len(times):
        broken = (number for number in times if not _captions(f"WEBVTT\n\n{lines[number - 1].strip()}\ntext"))
        if line := next(broken, None):
            raise FileError("these times cannot be read", line)
        crowded = (number for number in times if number > 2 and all(map(str.strip, lines[number - 3 : number - 1])))
        raise FileError("not WebVTT: an empty line must stand before each cue", next(crowded, None))
    for number, header in enumerate(takewhile(lambda line: line.strip() and not TIMES.search(line), lines)):
        if found := re.match(r"(Language:[ \t]*)(\S+)", header):
            job.require_source(found[2], number + 1)
            lines[number] = found[1] + job.target + header[found.end() :]
    cues = [Cue(_seconds(cue.start), _seconds(cue.end), len(cue.lines)) for cue in captions]
    return file.encode(translate_cues(lines, cues, Syntax(html.unescape, partial(html.escape, quote=False)), job))


def _captions(text: str) -> list[Any] | None:
    webvtt = require("webvtt", "documents", "a WebVTT file")
    try:
        return webvtt.from_string(text).captions
    except (webvtt.errors.MalformedFileError, webvtt.errors.MalformedCaptionError):
        return None


def _seconds(time: str) -> float:
    return sum(float(part) * 60**power for power, part in enumerate(reversed(time.split(":"))))
