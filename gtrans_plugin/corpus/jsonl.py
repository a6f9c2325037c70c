"""Pairs from JSON lines."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..text.lines import BYTE_ORDER_MARK, read_exact_lines, tidy
from .columns import choose_columns

NOT_TEXT = re.compile("[\0\ud800-\udfff]")  # JSON's escapes can spell these, and a text file cannot hold them


def read_json_lines(path: Path, languages: tuple[str, str], columns: str | None) -> Iterator[tuple[int, str, str]]:
    """Each record's line number, source and target. A record is flat, or holds its text under `translation`."""
    keys: list[str] = []
    for number, line in enumerate(read_exact_lines(path), start=1):
        if not (line := line.removeprefix(BYTE_ORDER_MARK).strip()):
            continue
        try:
            record = _parse(line)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", error)
            raise InputError(f"{path}, line {number}: {reason}; each line must be one whole JSON object") from None
        if not keys or keys[0] not in record or keys[1] not in record:
            names = list(record)
            # Numbers count the first record's keys: in a record that lacks one they would pick other text.
            wanted = ",".join(keys) if keys and columns else columns
            keys = [names[place] for place in choose_columns(names, languages, wanted, f"{path}, line {number}")]
        texts = ["" if record[key] is None else record[key] for key in keys]
        for key, text in zip(keys, texts, strict=True):
            if not isinstance(text, str) or ("\\u" in line and NOT_TEXT.search(text)):
                raise InputError(f"{path}, line {number}: {key!r} holds {json.dumps(text)[:60]}, which is not text")
        yield number, tidy(texts[0]), tidy(texts[1])


def _parse(line: str) -> dict[str, Any]:
    record = json.loads(line)
    if not isinstance(record, dict):
        raise ValueError("not an object")
    return record["translation"] if isinstance(record.get("translation"), dict) else record
