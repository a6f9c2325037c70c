"""Chooses which of a starting model's weights are trained, and at what rate. docs/finetune.md gives the reasons."""

from collections.abc import Mapping
from dataclasses import replace

from ..device import Device
from ..errors import InputError
from .finetuning import StartingModel
from .plan import MAX_LENGTH, Schedule, Tuning

RANK, NEW_LANGUAGE_RANK = 32, 64
WEIGHTS_PER_TOKEN = 10  # with more weights than this for each token of the corpus, adapters hold all that it teaches

ADAPTER_RATE, RELATIVE_RATE = 4e-3, 1e-3  # both count in units of each matrix's own size
RATE_SHARE = 0.4  # of the rate that a small model was trained at
HIGHEST_RATES = {"muon": 2e-3, "fused_adam": 5e-4}

# For a large model, which needs few updates.
CPU_BATCH = 1024  # tokens
EPOCHS, NEW_LANGUAGE_EPOCHS, LEAST_UPDATES = 12, 40, 300
WARMUP_SHARE, LEAST_WARMUP, OPEN_ENDED_WARMUP = 0.05, 5, 50


def tunings_to_try(start: StartingModel, tokens: int, device: Device, given: Mapping[str, float]) -> list[Tuning]:
    """Lists the ways to tune a model on a corpus of so many tokens. A later one is for a time that is too short."""
    for name in ("lora", "freeze_embeddings"):
        if given.get(name) and not start.takes_adapters:
            raise InputError(f"{name} needs a Transformer of this package's, and {start.folder} is another model")
    ranks = [0]
    if "lora" in given:
        ranks = [int(given["lora"])]
    elif start.is_large and start.takes_adapters:
        ranks = [NEW_LANGUAGE_RANK if start.new_languages else RANK]
        if not start.is_huge and WEIGHTS_PER_TOKEN * tokens >= start.weights:
            ranks.insert(0, 0)
    # An imported model's weights are of any size, and its rate is not known.
    is_relative = start.optimizer is None or (start.is_large and start.optimizer != "muon")
    return [
        Tuning(
            lora=rank,
            relative_steps=is_relative and not rank,
            checkpoint_activations=start.is_huge and start.takes_adapters and not _has_half_precision(device),
            start_share=0.0 if start.new_languages else Tuning.start_share,
        ).with_given(given)
        for rank in ranks
    ]


def _has_half_precision(device: Device) -> bool:
    return (device.is_gpu or device.cpu_has_bf16) and not device.full_precision


def optimizer_for(start: StartingModel, tuning: Tuning | None) -> str:
    """Gives Muon for weights that Muon trained, and Adam for all others. An earlier release's plan has no `tuning`."""
    is_own = not (tuning and (tuning.lora or tuning.relative_steps))
    return "muon" if is_own and start.optimizer == "muon" else "fused_adam"


def cpu_batch(start: StartingModel) -> int:
    """Gives the tokens of a large model's batch. A CPU gains no speed from more."""
    return MAX_LENGTH if start.is_huge else CPU_BATCH


def most_epochs(start: StartingModel, epoch_tokens: float) -> float:
    """Gives the epochs after which a large model would only learn the corpus by heart."""
    return max(NEW_LANGUAGE_EPOCHS if start.new_languages else EPOCHS, LEAST_UPDATES * CPU_BATCH / epoch_tokens)


def for_start(schedule: Schedule, start: StartingModel, tuning: Tuning, updates: float | None) -> Schedule:
    """Turns a new model's schedule into one for these weights."""
    if tuning.lora or tuning.relative_steps:
        rate = ADAPTER_RATE if tuning.lora else RELATIVE_RATE
    else:
        rate = min(RATE_SHARE * start.rate, HIGHEST_RATES[optimizer_for(start, tuning)])
        rate /= RATE_SHARE if start.new_languages else 1
    if not start.new_languages:
        schedule = replace(schedule, weight_decay=0.0)  # it would wear away what the new corpus does not renew
    if not start.is_large:
        schedule = replace(schedule, lr=round(rate, 7), dropout=max(schedule.dropout, start.dropout))
        learns_like_new = start.new_languages and optimizer_for(start, tuning) == "muon"
        return schedule.for_updates(updates) if learns_like_new else schedule
    warmup = max(round(WARMUP_SHARE * updates), LEAST_WARMUP) if updates else OPEN_ENDED_WARMUP
    warmup = min(warmup, schedule.warmup_updates)
    return replace(schedule, lr=round(rate, 7), dropout=start.dropout or Schedule.dropout, warmup_updates=warmup)
