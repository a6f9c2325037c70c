"""Plain text, line by line."""

from ..text.encodings import LINE, decode
from .job import Job, joined


def rewrite(data: bytes | str, job: Job) -> bytes:
    file = decode(data)
    lines = (_translated(line, number, job) for number, line in enumerate(LINE.findall(file.text), start=1))
    return file.encode("".join(lines))


def _translated(line: str, number: int, job: Job) -> str:
    return joined(job.translate([line], number, keeps_lines=True) or [line])
