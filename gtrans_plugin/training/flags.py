"""Reads and writes lists of flags for `fairseq-train`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from .. import user_code
from ..errors import InputError
from ..options import flag_name

# The run could not find its languages, its log or its checkpoints with these.
RESERVED = (
    *("--source-lang", "-s", "--target-lang", "-t", "--task", "--user-dir", "--log-format", "--valid-subset"),
    *("--save-dir", "--no-save", "--no-last-checkpoints", "--no-save-optimizer-state", "--checkpoint-suffix"),
    *("--restore-file", "--finetune-from-model", "--continue-once", "--disable-validation", "--stop-time-hours"),
    *("--reset-optimizer", "--reset-lr-scheduler", "--reset-meters", "--reset-dataloader", "--reset-settings"),
)
INSTEAD = {
    "--stop-time-hours": "--minutes",
    "--finetune-from-model": "--from",
    "--save-dir": "--output",
    "--user-dir": "--user-dir",
}


def has_flag(flags: Sequence[str], *names: str) -> bool:
    return any(word.partition("=")[0] in names for word in flags)


def value_of(flags: Sequence[str], name: str) -> str | None:
    """Returns the last value that is given, as argparse does."""
    value = None
    for word, following in zip(flags, [*flags[1:], ""], strict=False):
        if has_flag([word], name):
            value = word.partition("=")[2] or following
    return value


def limit_of(flags: Sequence[str], name: str) -> float:
    """Returns a flag's count. It is infinite if there is none, or 0, which fairseq takes for no limit."""
    value = value_of(flags, name) or ""
    return (int(value) if value.isdecimal() else 0) or math.inf


def update_frequency(flags: Sequence[str]) -> int:
    """Returns a rank's batches in an update. Of a list by epoch it is the last, which holds from then on."""
    last = (value_of(flags, "--update-freq") or "").strip("[](), ").rpartition(",")[2].strip()
    return max(1, int(last)) if last.isdecimal() else 1


def as_flags(settings: Mapping[str, Any]) -> list[str]:
    """Turns `{"max_tokens": 8, "swiglu": True, "qk_norm": False, "lr": None}` into `--max-tokens 8 --swiglu`."""
    flags = []
    for name, value in settings.items():
        if value is not None and value is not False:
            flags += [flag_name(name)] if value is True else [flag_name(name), str(value)]
    return flags


def refuse_reserved(flags: Sequence[str]) -> None:
    if flags and not flags[0].startswith("-"):
        raise InputError(f"what follows -- is for fairseq-train, and {flags[0]!r} is not a flag")
    for name in RESERVED:
        if has_flag(flags, name) and not (name == "--task" and user_code.named()):  # a plugin's kind of translation
            advice = f"give {INSTEAD[name]} before --" if name in INSTEAD else "run fairseq-train yourself for it"
            raise InputError(f"{name} is not passed on to fairseq-train; {advice}")
