"""Chooses the model and the schedule that suit a corpus and a time, from timings. docs/train.md gives the reasons."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from ..device import Device
from .finetuning import StartingModel
from .flags import has_flag, limit_of, update_frequency
from .given import given_values
from .plan import MAX_LENGTH, Overheads, Plan, Schedule, Shape, Speed, Tuning
from .settings import Settings
from .sizes import TINY, Size, student_sizes, usual_sizes, with_vocabulary
from .survey import Survey
from .tuning import cpu_batch, for_start, most_epochs, tunings_to_try

TOKENS_PER_WEIGHT = 5  # a larger model is taken only if the time lets it see so many
LEAST_COUNTING_SECONDS = 60  # of training, to repay the several that counting the embeddings takes

USUAL_BATCH = 2048  # tokens
# The tokens that a run must train on for an update of each size. The first three are tuned, and the rest follow them.
LEAST_TOKENS = {1024: 0, 2048: 3e5, 4096: 8e6, 8192: 3e7, 16_384: 1.2e8, 32_768: 5e8, 65_536: 2e9, 131_072: 8e9}
LEAST_EPOCH, USUAL_EPOCH = 25, 100  # updates: for any batch, and for one that is doubled at a cost
NEARLY_FREE = 1.25  # twice the tokens in so much more time: the device was waiting for Python
LEAST_GAIN = 1.05  # a smaller one is not worth a change
CLEAR_LOSS = 1.15  # a smaller one may be the timing's noise
REAL_PACE = 0.8  # of the best timing's: real batches have new shapes, and validations come between them
COMPILE_SECONDS, TRIAL_SHARE = 150, 0.05  # compiling is tried only if that long would be a small share of the training

TINY_RATE = 5e-3
MOST_EPOCHS = 150  # more are taken to teach nothing
RDROP_EPOCHS = 40
VARYING, VARYING_EPOCHS = {"both_directions": 0.7, "subword_sampling": 0.08}, 24  # the fewest with a measured gain
MOST_VARIED_PAIRS = 100_000
TOTAL_DECAY, MOST_DECAY = 2, 0.4  # of a run with varied pairs: the sum of rate times decay, and the decay itself
MOST_DECAYED_PAIRS = 10_000  # more decay gains on 3,000 pairs, and not on 29,000
MOST_SHARED_WORDS = 0.6  # with more, a source may not show which direction is meant
UNVARIED_FLAGS = ("--task", "--arch", "-a", "--load-alignments", "--num-batch-buckets")  # they may not suit that task
# A run with no time limit is sized as though it had so long, and regularised as though it trained on so many tokens.
OPEN_ENDED_SECONDS, OPEN_ENDED_TOKENS = 6 * 3600, 10**8
EMA_EVERY = 4  # updates; averaging at each would cost a CPU a few percent
PATIENCE = 5  # validations, at least

# The shares of --minutes for choosing the weights, for training the reverse model, and for back-translating.
CHOICE_SHARE, REVERSE_SHARE, BACK_TRANSLATION_SHARE = 0.05, 0.27, 0.12
TEACHER_SHARE = 0.4  # of --minutes, after which a teacher stops translating
VALIDATION_SHARE = 0.025  # of the training
LEAST_VALID_PAIRS, FEWEST_VALID_PAIRS = 200, 100  # the second is for a large starting model
CANDIDATES, ALL_CANDIDATES = 4, 8  # the choice's share should suffice for the first number


class Timings(Protocol):
    """One model on one of the device's processors. `speed.TimedModel` describes the methods."""

    def update_seconds(self, tokens: int, parts: int) -> float: ...
    def compiled_seconds(self, tokens: int) -> tuple[float, float]: ...
    def overheads(self) -> Overheads: ...


class Budget:
    """What one model can train on in the time. Each batch size is timed once, and only if it is asked about."""

    def __init__(self, timings: Timings, ranks: int, seconds: float, epoch_tokens: int, flags: Sequence[str]) -> None:
        self.flags, self.frequency = flags, update_frequency(flags)
        self.batches = ranks * self.frequency  # in an update
        self.timings, self.ranks, self.seconds, self.epoch_tokens = timings, ranks, seconds, epoch_tokens
        self.timed, self.parts = cache(timings.update_seconds), 1
        self.most_epochs: float = MOST_EPOCHS

    def fits(self, batch: int) -> bool:
        return self.timed(batch, self.parts) < math.inf

    def update_seconds(self, batch: int) -> float:
        """A batch that does not fit in memory is trained in halves."""
        if self.fits(batch):
            return self.timed(batch, self.parts)
        if batch // 2 < MAX_LENGTH:
            raise MemoryError
        return 2 * self.update_seconds(batch // 2)

    def tokens(self, batch: int) -> float:
        """Counts those that the time allows, up to the most that are of use."""
        return min(self.seconds / self.update_seconds(batch) * batch * self.ranks, self.most_epochs * self.epoch_tokens)

    def epoch(self, batch: int) -> float:
        """Counts an epoch's updates."""
        return self.epoch_tokens / (batch * self.batches)

    def own_limit(self, batch: int) -> float:
        """Counts the updates after which the user's flags end the training."""
        return min(limit_of(self.flags, "--max-update"), limit_of(self.flags, "--max-epoch") * self.epoch(batch))

    def most_updates(self, batch: int) -> float:
        own = self.own_limit(batch)
        return own if own < math.inf else self.most_epochs * self.epoch(batch)


def make_plan(
    settings: Settings,
    text: Survey,
    device: Device,
    start: StartingModel | None,
    seconds: float | None,
    build: Callable[[Shape | Tuning], Timings],
) -> Plan:
    """Chooses what the settings leave open. `seconds` are for all that follows the preparing of the data.

    `build` makes a model to time: a new one of that shape, or the starting model under that tuning.
    """
    given, is_timed = given_values(settings), seconds is not None
    share = 1 - CHOICE_SHARE - (REVERSE_SHARE + BACK_TRANSLATION_SHARE if settings.monolingual else 0)
    training_seconds = share * seconds if seconds else OPEN_ENDED_SECONDS
    tokens = text.tokens + (Survey.of([Path(settings.monolingual)]).tokens if settings.monolingual else 0)

    def plan_batch(model: Shape | Tuning) -> tuple[Budget, int]:
        budget, fixed = Budget(build(model), device.ranks, training_seconds, tokens, settings.flags), None
        if isinstance(model, Tuning) and settings.retain:
            budget.epoch_tokens = round(tokens / (1 - model.retain_share))
        if start and start.is_large:
            budget.most_epochs = most_epochs(start, budget.epoch_tokens)
            fixed = None if device.is_gpu else cpu_batch(start)
        if given.get("compile"):
            budget.parts = 1
        elif "batch_parts" in given:
            budget.parts = int(given["batch_parts"])
        elif is_timed and not device.is_gpu and device.ranks == 1 and not has_flag(settings.flags, "--arch", "-a"):
            budget.parts = choose_parts(budget, device.threads, fixed or USUAL_BATCH)  # else the seed fixes the weights
        return budget, int(given.get("max_tokens") or fixed or choose_batch(budget))

    shape = tuning = None
    if start:
        for tuning in tunings_to_try(start, text.tokens, device, given):
            budget, batch = plan_batch(tuning)
            if budget.tokens(batch) >= start.weights:
                break
        if start.is_large:  # it makes too few updates for R-Drop
            given.setdefault("rdrop_alpha", 0.0)
        if tuning and tuning.lora:  # the trial would hold a second model in memory
            given.setdefault("compile", False)
    else:
        sizes = student_sizes(Path(settings.teacher)) if settings.teacher else usual_sizes(given)
        shape, budget, batch = choose_shape(sizes, text, given, plan_batch)
    schedule, update_seconds = regularised(budget, batch, is_timed, given, not start and may_vary(settings, text))
    overheads = budget.timings.overheads()
    is_faster = False
    if "compile" not in given:
        is_faster, update_seconds = try_compiling(budget, schedule, update_seconds)
        schedule = replace(schedule, compile=True, batch_parts=1) if is_faster else schedule

    sentence_tokens = text.tokens / text.pairs
    least = FEWEST_VALID_PAIRS if start and start.is_large else LEAST_VALID_PAIRS
    valid_pairs = choose_valid_pairs(overheads, sentence_tokens, seconds, least)
    validation = overheads.validating(given.get("valid_pairs", valid_pairs) * sentence_tokens) / update_seconds
    batch = schedule.max_tokens
    epoch, own_limit = budget.epoch(batch), budget.own_limit(batch)
    updates = min(REAL_PACE * budget.seconds / update_seconds, budget.most_updates(batch)) if is_timed else None
    schedule = paced(replace(schedule, valid_pairs=valid_pairs), updates, epoch, validation, given)
    if own_limit < math.inf:
        updates = updates or own_limit
        schedule = within_own_limit(schedule, own_limit, settings.flags)
    elif schedule.max_updates:
        schedule = replace(schedule, max_updates=math.ceil(budget.most_epochs * epoch))
    if start and tuning:
        schedule = for_start(schedule, start, tuning, updates)
    elif shape:
        schedule = replace(schedule, lr=rate_for(shape.width)).for_updates(updates)
        if updates and schedule.both_directions and text.pairs < MOST_DECAYED_PAIRS:
            schedule = replace(schedule, weight_decay=decay_for(given.get("lr", schedule.lr), updates))
    speed = Speed(update_seconds, overheads, math.ceil(updates) if updates else None, is_compiled=is_faster)
    return Plan(shape, schedule.with_given(given), speed, tuning)


def choose_shape(
    sizes: Sequence[Size], text: Survey, given: Mapping[str, Any], plan_batch: Callable[[Shape], tuple[Budget, int]]
) -> tuple[Shape, Budget, int]:
    """Takes the largest size that the corpus can fill and the time can train, with its budget and its batch."""
    shape = with_vocabulary(sizes[0].shape, text).with_given(given)
    budget, batch = plan_batch(shape)
    for size in sizes[1:]:
        larger = with_vocabulary(size.shape, text).with_given(given)
        needed = TOKENS_PER_WEIGHT * larger.weights
        if text.pairs < size.least_pairs or budget.tokens(batch) < needed:  # it is no faster, so it is not timed
            break
        if larger != shape:
            try:
                next_budget, next_batch = plan_batch(larger)
                if next_budget.tokens(next_batch) < needed:
                    break
            except MemoryError:
                break
            shape, budget, batch = larger, next_budget, next_batch
    if budget.seconds < LEAST_COUNTING_SECONDS:
        shape = replace(shape, counted_embeddings=False).with_given(given)
    return shape, budget, batch


def choose_parts(budget: Budget, threads: int, batch: int) -> int:
    """Cuts a CPU's batch in two unless that is clearly slower, and again for as long as that is clearly faster."""
    parts, needed = 1, 1 / CLEAR_LOSS
    while 2 * parts <= threads and needed * budget.timed(batch, 2 * parts) < budget.timed(batch, parts):
        parts, needed = 2 * parts, LEAST_GAIN
    return parts


def choose_batch(budget: Budget) -> int:
    """Returns the tokens of one rank's batch. It grows with the run, and while more tokens cost almost nothing."""

    def suits(batch: int, least_epoch: int) -> bool:
        update = batch * budget.batches
        needed = next((tokens for size, tokens in LEAST_TOKENS.items() if update <= size), math.inf)
        return budget.epoch_tokens >= least_epoch * update and budget.tokens(batch) >= needed

    def is_nearly_free(batch: int) -> bool:
        has_use = budget.tokens(batch // 2) < MOST_EPOCHS * budget.epoch_tokens
        if not has_use or budget.epoch_tokens < LEAST_EPOCH * batch * budget.batches:
            return False
        return budget.update_seconds(batch) < NEARLY_FREE * budget.update_seconds(batch // 2)

    batch = USUAL_BATCH
    while (suits(2 * batch, USUAL_EPOCH) or is_nearly_free(2 * batch)) and budget.fits(2 * batch):
        batch *= 2
    if batch == USUAL_BATCH and not (suits(batch, LEAST_EPOCH) or is_nearly_free(batch)):
        batch //= 2
    while batch > MAX_LENGTH and not budget.fits(batch):
        batch //= 2
    return batch


def may_vary(settings: Settings, text: Survey) -> bool:
    """Tells whether this is a small corpus of real pairs in two languages, which is where `VARYING` is measured."""
    is_made_up, is_small = settings.teacher or settings.monolingual, text.pairs < MOST_VARIED_PAIRS
    is_usual = not is_made_up and not has_flag(settings.flags, *UNVARIED_FLAGS)
    return is_small and is_usual and text.shared_words <= MOST_SHARED_WORDS


def regularised(
    budget: Budget, batch: int, is_timed: bool, given: Mapping[str, float], can_vary: bool
) -> tuple[Schedule, float]:
    """Regularises more as the time allows more epochs. It returns the seconds of an update too."""
    epochs = (budget.tokens(batch) if is_timed else OPEN_ENDED_TOKENS) / budget.epoch_tokens
    epochs = min(epochs, budget.own_limit(batch) / budget.epoch(batch))
    simcut_alpha = given.get("simcut_alpha", 0.0)
    varying = VARYING if can_vary and is_timed and epochs >= VARYING_EPOCHS else {}
    needs_rdrop = epochs >= RDROP_EPOCHS
    if (varying | dict(given)).get("both_directions"):
        needs_rdrop = epochs >= MOST_EPOCHS  # it has no measured gain here, so it gets only time that is left over
        epochs /= 2  # there are twice as many pairs to overfit
    rdrop_alpha = given.get("rdrop_alpha", 3.0 if needs_rdrop and not simcut_alpha else 0.0)
    schedule = Schedule(rdrop_alpha=rdrop_alpha, simcut_alpha=simcut_alpha, batch_parts=budget.parts)
    schedule = schedule.with_given(varying)
    passes = schedule.passes
    if "max_tokens" not in given and not budget.fits(passes * batch):
        batch = max(batch // passes, MAX_LENGTH)
    seconds = budget.frequency * budget.update_seconds(passes * batch)
    dropout = dropout_for(epochs) if is_timed else max(dropout_for(epochs), 0.1)
    return replace(schedule, max_tokens=batch, dropout=dropout), seconds


def dropout_for(epochs: float) -> float:
    return 0.0 if epochs < 1.5 else 0.1 if epochs < 10 else 0.2 if epochs < 60 else 0.3


def decay_for(rate: float, updates: float) -> float:
    """Gives a run of many epochs but few updates the weight decay that a long one adds up. The mean rate is half."""
    return round(min(max(TOTAL_DECAY / (rate / 2 * updates), Schedule.weight_decay), MOST_DECAY), 2)


def try_compiling(budget: Budget, schedule: Schedule, seconds: float) -> tuple[bool, float]:
    """Tells whether compiling saves time, and gives the seconds of an update then. It takes its own from the budget."""
    length = min(budget.seconds, budget.most_updates(schedule.max_tokens) * seconds)
    if length < COMPILE_SECONDS / TRIAL_SHARE:
        return False, seconds
    tokens = schedule.max_tokens * schedule.passes
    compiling, compiled = budget.timings.compiled_seconds(tokens)
    compiled *= budget.frequency
    budget.seconds -= compiling
    budget.timed.cache_clear()  # the first timing is minutes old, and a shared machine's pace changes in that time
    plain = budget.frequency * budget.update_seconds(tokens)
    if (length - compiling) / compiled < LEAST_GAIN * length / plain:  # the training compiles again
        return False, plain
    budget.seconds -= compiling
    return True, compiled


def paced(
    schedule: Schedule, updates: float | None, epoch: float, validation: float, given: Mapping[str, float]
) -> Schedule:
    """Spaces the validations, and sets the warm-up, the average and the end. All three numbers count updates."""
    affordable = round(validation / VALIDATION_SHARE)
    if updates is None:
        every = _within(round(epoch), 50, max(1000, affordable))
        return replace(schedule, validate_every=every, ema_decay=_ema_decay(2 * every), patience=PATIENCE)
    every = int(given.get("validate_every") or three_validations(max(affordable, 100), updates))
    return replace(
        schedule,
        validate_every=every,
        ema_decay=_ema_decay(updates / 12),
        warmup_updates=_within(round(updates / 20), 200, 1000),
        # While the rate falls by a quarter, the loss falls too, unless the model has begun to overfit.
        patience=max(PATIENCE, math.ceil(updates / every / 4)),
        max_updates=math.ceil(MOST_EPOCHS * epoch),
    )


def three_validations(every: int, updates: float) -> int:
    """Shortens an interval to give so many. The end has one of its own, so none should come just before it."""
    return _within(every, 10, round(updates / 2.5))


def within_own_limit(schedule: Schedule, updates: float, flags: Sequence[str]) -> Schedule:
    """Fits a schedule into the updates after which the user's flags end the training."""
    last = limit_of(flags, "--max-update")
    return replace(
        schedule,
        validate_every=three_validations(schedule.validate_every, updates),
        ema_decay=min(schedule.ema_decay, _ema_decay(updates / 12)),
        warmup_updates=_within(round(updates / 8), 1, schedule.warmup_updates),
        max_updates=int(last) if last < math.inf else 0,
    )


def within_seconds(plan: Plan, seconds: float, given: Mapping[str, float]) -> Plan:
    """Fits the validations and the expected updates into the training's own time, a small share of a short run's."""
    assert plan.speed is not None and plan.speed.updates is not None
    updates = min(plan.speed.updates, math.ceil(REAL_PACE * seconds / plan.speed.update_seconds))
    every = int(given.get("validate_every") or three_validations(plan.schedule.validate_every, updates))
    return replace(
        plan, schedule=replace(plan.schedule, validate_every=every), speed=replace(plan.speed, updates=updates)
    )


def rate_for(width: int) -> float:
    """Scales the learning rate by 1 / sqrt(width), as the weights are scaled. Muon's steps do not depend on width."""
    return round(TINY_RATE * math.sqrt(TINY.width / width), 5)


def choose_valid_pairs(overheads: Overheads, sentence_tokens: float, seconds: float | None, least: int) -> int:
    """Limits the validation pairs, since a short run cannot spare the time to translate them all."""
    if seconds is None:
        return 3000
    return _within(round(CHOICE_SHARE * seconds / CANDIDATES / (sentence_tokens * overheads.decoding)), least, 3000)


def seconds_for_test(speed: Speed, test_tokens: int, import_seconds: float) -> float:
    """Returns the time to write the model folder, to test it, and for Python to end."""
    return speed.overheads.translating(0) + speed.overheads.translating(test_tokens) + import_seconds / 2


def reserve(
    speed: Speed, ranks: int, import_seconds: float, limit: float, valid_tokens: int, test_tokens: int
) -> float:
    """Returns the time beside the trainer's own: for its start, its last validation, the choice and the test."""
    launch = (import_seconds + speed.overheads.start) * (2 if ranks > 1 else 1)  # torchrun starts before its ranks
    one = speed.overheads.translating(valid_tokens)
    choice = max(one, min(CANDIDATES * one, CHOICE_SHARE * limit), min(ALL_CANDIDATES * one, CHOICE_SHARE / 2 * limit))
    late_imports = 1.5 * import_seconds  # of the plots and the languages' tables, with the trainer's own end
    test = seconds_for_test(speed, test_tokens, import_seconds)
    return launch + speed.overheads.validating(valid_tokens) + late_imports + choice + test


def _ema_decay(averaged_updates: float) -> float:
    return round(1 - EMA_EVERY / max(averaged_updates, 2 * EMA_EVERY), 6)


def _within(value: int, low: int, high: int) -> int:
    return max(low, min(value, high))
