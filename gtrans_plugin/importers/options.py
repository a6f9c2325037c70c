"""The options of `gtrans import`. They need no torch, so that `--help` is quick."""

import re
from dataclasses import dataclass

from ..options import Kind, Options, flag, text

LANGUAGE = Kind(
    "a code of letters, digits, _ and -",
    lambda value: isinstance(value, str) and bool(re.fullmatch(r"[\w-]+", value)),
    {"metavar": "LANG"},
)


@dataclass
class ImportOptions(Options):
    """What a user may say of a published translator. By default its folder has every direction that it names."""

    source_lang: str | None = flag(
        None, LANGUAGE, "keep only this source language, or name it if the model does not", "-s"
    )
    target_lang: str | None = flag(None, LANGUAGE, "the same for the target language", "-t")
    prompt: str | None = flag(None, text("TEXT"), "what a T5 reads before each source (default: the model's own)")
