"""Checkpoints of fairseq up to 0.10, which kept all their flags together and had no `cfg`."""

from argparse import Namespace
from typing import Any

RENAMED = {"max_sentences": "batch_size", "max_sentences_valid": "batch_size_valid", "min_lr": "stop_min_lr"}


def add_config(state: dict[str, Any]) -> None:
    """Gives such a checkpoint today's names of flags, and the sections of a `cfg` that this package reads."""
    args = state.get("args")
    if not isinstance(args, Namespace) or state.get("cfg"):
        return
    for old, new in RENAMED.items():
        vars(args).setdefault(new, getattr(args, old, None))
    flags = {"task": "translation", "maximize_best_checkpoint_metric": False, "data": "."} | vars(args)
    data = flags["data"][0] if isinstance(flags["data"], list) else flags["data"]
    state["cfg"] = {"model": args, "task": flags | {"_name": flags["task"], "data": data}, "checkpoint": flags}
