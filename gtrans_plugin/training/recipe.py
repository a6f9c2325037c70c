"""A plan as the flags of `fairseq-train`."""

import importlib.util
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..models.transformer_config import size
from ..options import flag_name
from ..store.checkpoint import model_flags, read_checkpoint
from .flags import as_flags, has_flag
from .planning import EMA_EVERY, Schedule, Shape

PATIENCE = 5  # validations
NEVER = 10**9  # epochs
GREEDY = json.dumps({"beam": 1, "max_len_a": 2, "max_len_b": 10})


def new_model(shape: Shape, checkpoints: Iterable[Path] = ()) -> dict[str, Any]:
    """A run whose `checkpoints` are of the plain pre-LN model goes on with that."""
    sizes = size((shape.layers, shape.layers), shape.width, shape.ffn_width, shape.heads)
    if any(model_flags(read_checkpoint(path)).get("arch") == "admin_tiny" for path in checkpoints):
        return {
            "arch": "admin_tiny",
            "residual": "pre",
            **dict.fromkeys(["rotary_positions", "swiglu", "qk_norm"], True),
            **sizes,
        }
    return {"arch": "gtrans_v2_tiny", **sizes}


def training_flags(
    model: Mapping[str, Any],
    optimizer: str,
    schedule: Schedule,
    seconds: float | None,
    others: Mapping[str, Any],
    given: Sequence[str],
) -> list[str]:
    """The plan's flags, then the user's. One that the user gives is left out, and so are those that depend on it."""
    every = schedule.validate_every
    groups: dict[str, Mapping[str, Any]] = {
        "--arch": model,
        "--criterion": {
            "criterion": "fused_probability",
            "label_smoothing": 0.1,
            "rdrop_alpha": schedule.rdrop_alpha or None,
        },
        "--optimizer": {"optimizer": optimizer, "adam_betas": "(0.9, 0.98)", "weight_decay": 0.1},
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
    settings |= {"dropout": schedule.dropout, "lr": schedule.lr, "max_tokens": schedule.max_tokens}
    settings |= {"patience": PATIENCE} if seconds is None else {"stop_time_hours": f"{seconds / 3600:.4g}"}
    settings |= {"validate_interval_updates": every, "save_interval_updates": every, "keep_interval_updates": 1}
    settings |= {"no_epoch_checkpoints": True, "log_format": "json", "log_interval": max(1, every // 50), **others}
    return [
        *as_flags({name: value for name, value in settings.items() if not has_flag(given, flag_name(name))}),
        *given,
    ]


def watched(schedule: Schedule, tensorboard: Path) -> dict[str, Any]:
    """What the model that is delivered has beyond the one that only back-translates."""
    can_log = any(map(importlib.util.find_spec, ["tensorboard", "tensorboardX"]))
    return {
        **{"store_ema": True, "ema_fp32": True, "ema_decay": schedule.ema_decay, "ema_update_freq": EMA_EVERY},
        **{"eval_bleu": True, "eval_bleu_args": GREEDY, "max_tokens_valid": max(schedule.max_tokens, 4096)},
        "tensorboard_logdir": tensorboard.absolute() if can_log else None,
    }
