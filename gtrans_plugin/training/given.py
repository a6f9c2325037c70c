"""Finds the values of a plan that the user has set."""

from collections.abc import Sequence
from contextlib import suppress
from math import inf
from typing import Any

from ..errors import InputError
from ..options import flag_name
from ..text.augmentation import Augmentation
from .flags import has_flag, limit_of, value_of
from .plan import Schedule
from .settings import Settings

SWITCHES = ("compile", "freeze_embeddings", "sample_source_only")
AUGMENTATION_NUMBERS = [name for name in vars(Augmentation()) if name not in SWITCHES]
NUMBERS = ("lr", "dropout", "weight_decay", "warmup_updates", "rdrop_alpha", "simcut_alpha", *AUGMENTATION_NUMBERS)


def given_values(settings: Settings) -> dict[str, Any]:
    """The flags for fairseq-train win over the config's plan, as they do in the training."""
    unless_set = {"weight_decay": 0.0} if has_flag(settings.flags, "--optimizer") else {}  # ours is tuned for Muon
    return {**unless_set, **settings.plan, **flag_values(settings.flags)}


def flag_values(flags: Sequence[str]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for name in NUMBERS:
        try:
            value = type(getattr(Schedule, name))(value_of(flags, flag_name(name)) or "")
        except ValueError:  # none is given, or one that only fairseq can read
            continue
        if name not in AUGMENTATION_NUMBERS and not value >= 0:
            raise InputError(f"{flag_name(name)} must be at least 0, not {value}")
        with suppress(InputError):  # fairseq takes a few values that a plan cannot hold, such as a rate of 0
            if name not in AUGMENTATION_NUMBERS:  # those are ours, so the plan refuses what the task would
                Schedule().with_given({name: value})
            given[name] = value
    if (batch := limit_of(flags, "--max-tokens")) < inf:
        given["max_tokens"] = batch
    if fusion := value_of(flags, "--source-fusion"):
        given["source_fusion"] = fusion
    if (rank := value_of(flags, "--lora") or "").isdecimal():
        given["lora"] = int(rank)
    return given | {name: True for name in SWITCHES if has_flag(flags, flag_name(name))}
