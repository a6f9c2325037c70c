"""Prints the device that a command will use, then the flags that suit it and that the user has left open.

    python examples/device.py train|decode THE_COMMAND'S_FLAGS...

`--fp32` is the recipes' own flag, since fairseq has none for its default precision.
"""

import argparse
import importlib.util
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from gtrans_plugin.errors import InputError
from gtrans_plugin.store.checkpoint import model_flags, read_checkpoint

# The memory-efficient forms come first: a checkpoint of theirs has the plain form set too.
PRECISIONS = ("memory_efficient_fp16", "memory_efficient_bf16", "fp16", "bf16", "amp")
LAST_CHECKPOINT = "checkpoint_last.pt"
MOST_LOADER_WORKERS = 4


def as_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def parse(flags: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="the recipe", usage=argparse.SUPPRESS, add_help=False, allow_abbrev=False)
    for name in (*PRECISIONS, "fp32", "int8", "cpu", "tpu", "reset_optimizer"):
        parser.add_argument(as_flag(name), action="store_true")
    for name in ("gru_cell", "ddp_backend", "continue_once", "finetune_from_model"):
        parser.add_argument(as_flag(name))
    parser.add_argument("--arch", "-a", default="")
    parser.add_argument("--save-dir", default="checkpoints")
    parser.add_argument("--restore-file", default=LAST_CHECKPOINT)
    args = parser.parse_known_args(flags)[0]
    args.half = [as_flag(name) for name in PRECISIONS if getattr(args, name)]
    if args.fp32 and args.half:
        sys.exit(f"error: --fp32 and {args.half[0]} exclude each other")
    return args


def best_half_precision(args: argparse.Namespace) -> str:
    """fairseq's `--bf16` refuses sharded training, and means a TPU wherever torch_xla is installed."""
    usable = args.ddp_backend != "fully_sharded" and importlib.util.find_spec("torch_xla") is None
    return "--bf16" if usable and torch.cuda.is_bf16_supported(including_emulation=False) else "--fp16"


def starting_point(args: argparse.Namespace) -> tuple[Mapping[str, Any] | None, Mapping[str, Any] | None]:
    """The model's flags in the checkpoint that fairseq will load, and the run's if it loads the optimiser too."""
    resumed = [Path(args.save_dir, LAST_CHECKPOINT), args.continue_once]
    if args.restore_file != LAST_CHECKPOINT:
        resumed = [args.restore_file]
    path = next((path for path in (*resumed, args.finetune_from_model) if path and Path(path).is_file()), None)
    if path is None:
        return None, None
    try:
        state = read_checkpoint(Path(path))
    except InputError as error:
        sys.exit(f"error: {error}")
    has_optimizer = path in resumed and state.get("last_optimizer_state") and not args.reset_optimizer
    return model_flags(state), (state.get("cfg") or {}).get("common") if has_optimizer else None


def training_flags(args: argparse.Namespace, on_gpu: bool) -> list[str]:
    """A run keeps the precision and the cell that it began with: fairseq could not load it with others."""
    model, run = starting_point(args)
    flags = ["--num-workers", str(min(MOST_LOADER_WORKERS, len(os.sched_getaffinity(0))) if on_gpu else 0)]
    if not (args.fp32 or args.half):
        if run is not None:
            flags += [as_flag(name) for name in PRECISIONS if run.get(name)][:1]
        elif on_gpu:
            flags.append(best_half_precision(args))
    wants_torch_cell = on_gpu if model is None else model.get("gru_cell") == "torch"
    if args.arch.startswith("gru_encdec") and not args.gru_cell and wants_torch_cell:
        flags += ["--gru-cell", "torch"]
    return flags


def decoding_flags(args: argparse.Namespace, on_gpu: bool) -> list[str]:
    """Half precision is fp16 on every card, since fairseq-generate casts to nothing else."""
    if not on_gpu:
        return ["--cpu"] if torch.cuda.is_available() else []
    return [] if args.fp32 else ["--fp16"]


def choose(job: str, *flags: str) -> list[str]:
    args = parse(list(flags))
    on_gpu = torch.cuda.is_available() and not (args.cpu or args.int8 or args.tpu)
    return ["gpu" if on_gpu else "cpu", *{"train": training_flags, "decode": decoding_flags}[job](args, on_gpu)]


if __name__ == "__main__":
    print(*choose(*sys.argv[1:]))
