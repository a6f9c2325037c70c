"""Chooses the model and the schedule that suit a corpus, a device and a time. docs/train.md gives the reasons."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from ..device import Device
from ..text.lines import read_lines
from ..text.placeholders import PLACEHOLDERS
from .finetuning import StartingModel
from .plan import Plan, Schedule, Shape
from .settings import Settings
from .speed import updates_per_second

BYTES_PER_TOKEN = 4
WORD = re.compile(r"\b[^\W\d_]{2,15}\b")  # each could be a subword of its own
TOKENS_PER_WEIGHT = 5  # a larger model is taken only if the time lets it see so many
TINY_RATE = 5e-3
LONG_RUN = 4000  # updates; a shorter run gets a higher learning rate
LARGEST_RATE_FACTOR = 2.8
OPEN_ENDED_TOKENS = 10**8  # what a run with no time limit is taken to train on
EMA_EVERY = 4  # updates; averaging at each would cost a CPU a few percent

# The shares of --minutes for choosing the weights, for training the reverse model, and for back-translating.
CHOICE_SHARE, REVERSE_SHARE, BACK_TRANSLATION_SHARE = 0.06, 0.27, 0.12
CANDIDATES = 4  # the choice's share should suffice for so many

TINY, SMALL, BASE = Shape(), Shape(6, 256, 1024, 4, 8000), Shape(6, 512, 2048, 8, 16_000)
LEAST_PAIRS = ((BASE, 1_000_000), (SMALL, 100_000))


@dataclass(frozen=True)
class Survey:
    """What the plan needs to know of parallel text, before there is a vocabulary."""

    pairs: int
    tokens: int  # an estimate, for the longer side
    characters: frozenset[str]
    words: int  # different ones, counted only up to the largest vocabulary

    @classmethod
    def of(cls, files: Iterable[Path]) -> "Survey":
        pairs, largest = 0, 0
        characters: set[str] = set()
        words: set[str] = set()
        for path in files:
            lines, pairs, size = read_lines(path), 0, 0
            while batch := list(islice(lines, 10_000)):
                text = " ".join(batch)
                pairs += len(batch)
                size += len(text.encode()) + 1  # the file may be compressed
                characters.update(text)
                if len(words) < BASE.vocab_size:
                    words.update(WORD.findall(text))
            largest = max(largest, size)
        return cls(pairs, largest // BYTES_PER_TOKEN + pairs, frozenset(characters), len(words))


def make_plan(
    settings: Settings, text: Survey, device: Device, start: StartingModel | None, seconds: float | None
) -> Plan:
    """Chooses what the settings leave open. `seconds` is the time for the whole command."""
    share = 1 - CHOICE_SHARE - (REVERSE_SHARE + BACK_TRANSLATION_SHARE if settings.monolingual else 0)
    training_seconds = seconds and share * seconds
    tokens = text.tokens + (Survey.of([Path(settings.monolingual)]).tokens if settings.monolingual else 0)
    if start:
        shape, weights = None, start.weights
        schedule = choose_schedule(tokens, weights, start.rate, device, training_seconds)
        schedule = replace(schedule, dropout=max(schedule.dropout, start.dropout))
    else:
        shape = choose_shape(text, device, training_seconds).with_given(settings.plan)
        weights = shape.weights
        schedule = choose_schedule(tokens, weights, rate_for(shape.width), device, training_seconds)
        schedule = adapt_to_short_run(schedule, weights, device, training_seconds)
    schedule = replace(schedule, valid_pairs=choose_valid_pairs(text, weights, device, seconds))
    return Plan(shape, schedule.with_given(settings.plan))


def choose_shape(text: Survey, device: Device, seconds: float | None) -> Shape:
    """Takes the largest size that the corpus can fill and the time can train. With no limit, a CPU gets the least."""

    def is_affordable(size: Shape) -> bool:
        if seconds is None:
            return device.is_gpu
        return _tokens_trained(device, size.weights, seconds) >= TOKENS_PER_WEIGHT * size.weights

    size = next((one for one, pairs in LEAST_PAIRS if text.pairs >= pairs and is_affordable(one)), TINY)
    wanted = max(size.vocab_size // 2 if text.pairs < 10_000 else size.vocab_size, 2 * len(text.characters))
    available = 4 + len(PLACEHOLDERS) + len(text.characters | {" "}) + text.words
    return replace(size, vocab_size=min(wanted, available))


def rate_for(width: int) -> float:
    """Scales the learning rate by 1 / sqrt(width), as the weights are scaled. Muon's steps do not depend on width."""
    return round(TINY_RATE * math.sqrt(TINY.width / width), 5)


def choose_schedule(tokens: int, weights: int, rate: float, device: Device, seconds: float | None) -> Schedule:
    """Regularises more as the time allows more epochs. `tokens` are those of one epoch."""
    budget = math.inf if seconds is None else _tokens_trained(device, weights, seconds)
    if device.is_gpu:
        batch = 8192 if tokens > 10**7 else 4096
    else:
        batch = 1024 if budget < 3e5 or tokens < 50_000 else 2048 if budget < 8e6 else 4096
    epochs = (OPEN_ENDED_TOKENS if seconds is None else budget) / tokens
    dropout = 0.0 if epochs < 1.5 and seconds else 0.1 if epochs < 10 else 0.2 if epochs < 60 else 0.3
    rdrop_alpha = 3.0 if epochs >= 40 else 0.0

    longest_wait = 1000 if device.is_gpu else 250
    if seconds is None:
        validate_every = _within(tokens // (batch * device.ranks), 50, 4 * longest_wait)
        averaged = 2 * validate_every
    else:
        updates = round(seconds * updates_per_second(device, weights, batch * (2 if rdrop_alpha else 1)))
        validate_every, averaged = _within(updates // 3, 10, longest_wait), max(updates // 12, 2 * EMA_EVERY)
    warmup = 200 if seconds is not None and not device.is_gpu else 500
    return Schedule(rate, warmup, batch, dropout, rdrop_alpha, round(1 - EMA_EVERY / averaged, 6), validate_every)


def adapt_to_short_run(schedule: Schedule, weights: int, device: Device, seconds: float | None) -> Schedule:
    """Raises a new model's learning rate and shortens its warm-up, if the time allows only a few updates."""
    if seconds is None:
        return schedule
    updates = seconds * updates_per_second(device, weights, schedule.max_tokens * (2 if schedule.rdrop_alpha else 1))
    factor = min(max(1, math.sqrt(LONG_RUN / updates)), LARGEST_RATE_FACTOR)
    warmup = _within(round(updates / 8), 1, schedule.warmup_updates)
    return replace(schedule, lr=round(schedule.lr * factor, 4), warmup_updates=warmup)


def decoding_seconds(tokens: int, weights: int, device: Device) -> float:
    """Estimates a beam search, which costs twice as much for a token as training does, and four times on a GPU."""
    per_second = updates_per_second(device, weights, 2048) * 2048 / (4 if device.is_gpu else 2)
    return tokens / per_second


def choose_valid_pairs(text: Survey, weights: int, device: Device, seconds: float | None) -> int:
    """Limits the validation pairs, since a short run cannot spare the time to translate them all."""
    if seconds is None:
        return 3000
    one_pair = decoding_seconds(text.tokens, weights, device) / text.pairs
    return _within(round(CHOICE_SHARE * seconds / CANDIDATES / one_pair), 200, 3000)


def _tokens_trained(device: Device, weights: int, seconds: float) -> float:
    return seconds * updates_per_second(device, weights, 4096) * 4096 * device.ranks


def _within(value: int, low: int, high: int) -> int:
    return max(low, min(value, high))
