"""Turns a plan into the flags of `fairseq-train`."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ..options import flag_name
from ..text.augmentation import TASK, Augmentation
from .finetuning import StartingModel
from .flags import as_flags, has_flag
from .plan import Schedule, Shape, Tuning
from .planning import EMA_EVERY

NEVER = 10**9  # epochs
GREEDY = json.dumps({"beam": 1, "max_len_a": 2, "max_len_b": 10})


def new_model(shape: Shape) -> dict[str, Any]:
    return {
        "arch": "gtrans_v2_quick" if shape.plain_layers else "gtrans_v2_tiny",
        "encoder_layers": shape.layers,
        "decoder_layers": shape.depths[1],
        "encoder_embed_dim": shape.width,
        "encoder_ffn_embed_dim": shape.ffn_width,
        "encoder_attention_heads": shape.heads,
        "decoder_attention_heads": shape.heads,
        "ssru_decoder": shape.ssru_decoder,
        "source_fusion": None if shape.source_fusion == "none" else shape.source_fusion,
        "counted_embeddings": shape.counted_embeddings,
    }


def planned_flags(
    model: Mapping[str, Any],
    optimizer: str,
    schedule: Schedule,
    seconds: float | None,
    others: Mapping[str, Any],
    given: Sequence[str],
) -> list[str]:
    """Returns the plan's flags, without those that the user has `given` and those that depend on them."""
    every = schedule.validate_every
    groups: dict[str, Mapping[str, Any]] = {
        "--arch": model,
        "--criterion": {
            "criterion": "fused_probability",
            "label_smoothing": 0.1,
            "rdrop_alpha": schedule.rdrop_alpha or None,
            "simcut_alpha": schedule.simcut_alpha or None,
        },
        "--optimizer": {
            "optimizer": optimizer,
            "adam_betas": "(0.9, 0.98)",
            "weight_decay": schedule.weight_decay,
            "relative_steps": None,
        },
        "--lr-scheduler": {
            "lr_scheduler": "inverse_sqrt" if seconds is None else "timed",
            "warmup_updates": schedule.warmup_updates,
        },
        # An epoch may be one update or a day. But a run that ends with an epoch saves only if epochs do.
        "--max-epoch": {"validate_interval": NEVER, "save_interval": NEVER},
    }
    given = ["--arch" if word == "-a" else word for word in given]
    settings = {
        name: value for flag, group in groups.items() if not has_flag(given, flag) for name, value in group.items()
    }
    if has_flag(given, "--optimizer"):
        settings["weight_decay"] = schedule.weight_decay or None  # not every optimiser has the flag
    if schedule.methods or has_flag(given, *map(flag_name, vars(Augmentation()))):
        settings |= {"task": TASK, **schedule.methods}
    settings |= {"dropout": schedule.dropout, "lr": schedule.lr, "max_tokens": schedule.max_tokens}
    settings |= {"patience": schedule.patience}
    if seconds is not None:
        counts_otherwise = has_flag(given, "--max-epoch", "--batch-size")
        settings |= time_limit(seconds) | {"max_update": None if counts_otherwise else schedule.max_updates or None}
    settings |= {"validate_interval_updates": every, "save_interval_updates": every, "keep_interval_updates": 1}
    settings |= {"no_epoch_checkpoints": True, "log_interval": max(1, every // 50)}
    dependent = {name for flag in ("--criterion", "--optimizer") if has_flag(given, flag) for name in groups[flag]}
    settings |= {name: value for name, value in others.items() if name not in dependent}
    return as_flags({name: value for name, value in settings.items() if not has_flag(given, flag_name(name))})


def average_and_bleu(schedule: Schedule) -> dict[str, Any]:
    """Returns the settings that the delivered model has, and the one that only back-translates does without."""
    return {
        **{"store_ema": True, "ema_fp32": True, "ema_decay": schedule.ema_decay, "ema_update_freq": EMA_EVERY},
        **{"eval_bleu": True, "eval_bleu_args": GREEDY, "max_tokens_valid": valid_tokens(schedule)},
    }


def tuned_part(start: StartingModel, tuning: Tuning, new_rows: int) -> dict[str, Any]:
    """Returns what a fine-tuning changes in all these settings."""
    settings = {
        "lora": tuning.lora or None,
        "freeze_embeddings": tuning.freeze_embeddings,
        "new_rows": (tuning.freezes_tables and new_rows) or None,
        "checkpoint_activations": tuning.checkpoint_activations,
        "relative_steps": tuning.relative_steps,
        "label_smoothing": start.label_smoothing,
    }
    if start.is_large:  # a second copy of the weights, and a search at each validation, cost more than they bring
        settings |= dict.fromkeys(average_and_bleu(Schedule()))
    return settings


def time_limit(seconds: float) -> dict[str, Any]:
    return {"stop_time_hours": f"{seconds / 3600:.4g}"}


def valid_tokens(schedule: Schedule) -> int:
    return max(schedule.max_tokens, 4096)
