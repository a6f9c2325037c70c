"""The checkpoint that every export writes: the settings that using the model needs, and nothing else.

fairseq stores a training's whole command line, several times over, with its paths, hosts and project names.
"""

import argparse
import re
from collections.abc import Collection, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fairseq.criterions import CRITERION_REGISTRY
from fairseq.dataclass.configs import CommonConfig, DatasetConfig, GenerationConfig
from fairseq.models import ARCH_MODEL_REGISTRY
from fairseq.tasks import TASK_REGISTRY
from omegaconf import OmegaConf
from torch import Tensor

from ..models.matching import architecture_of, as_dict, declared_flags, general_flags, own_config
from ..store.checkpoint import DERIVED
from ..text.lines import read_lines

# What fairseq and this package record beside a model's flags.
MARKS = ("_name", "arch", "preset_applied", "vocabulary_digest", "gtrans_format")
# The flags of a whole run that a task or a criterion without a dataclass reads.
SHARED = ("task", "criterion", "seed", "dataset_impl", "train_subset", "required_seq_len_multiple", "sentence_avg")
# fairseq's classes do not say which of their flags name files, but they name those flags alike.
FILE_FLAG = re.compile(r"(^|_)(path|dir|file|data|dict|dictionary|vocab|checkpoint|subset)(_|$)")
NEUTRAL_NAMES = {"data": ".", "train_subset": "train"}
POSITION = ("version", "epoch", "iterations_in_epoch", "shuffle")


def portable_checkpoint(
    state: Mapping[str, Any], config: Any, weights: Mapping[str, Tensor], origin: str
) -> dict[str, Any]:
    """A checkpoint of `weights` that loads and fine-tunes like `state`. `config` is its `cfg`, as fairseq loaded it."""
    last, position = state["optimizer_history"][-1], state["extra_state"].get("train_iterator") or {"epoch": 1}
    history = {name: last.get(name, "") for name in ("criterion_name", "optimizer_name")}
    return {
        "args": None,
        "cfg": portable_config(config),
        "model": weights,
        "criterion": state.get("criterion"),  # its weights, if it has any
        "task_state": state.get("task_state") or {},
        "optimizer_history": [history | {"lr_scheduler_state": {}, "num_updates": last.get("num_updates", 0)}],
        "extra_state": {"train_iterator": {name: position[name] for name in POSITION if name in position}},
        "origin": origin,
        DERIVED: state.get(DERIVED),
    }


def portable_config(config: Any) -> dict[str, Any]:
    stored: Any = OmegaConf.to_container(config, resolve=True, enum_to_str=True)
    task = _section(_with_language_list(stored["task"]), TASK_REGISTRY)
    batch = {name: stored["dataset"][name] for name in ("max_tokens", "batch_size")}
    return {
        "_name": None,
        "model": _model_section(stored["model"], as_dict(task)),
        "task": task,
        "criterion": _section(stored.get("criterion"), CRITERION_REGISTRY),
        "tokenizer": _section(stored.get("tokenizer"), {}),
        "bpe": None,
        # fairseq's `from_pretrained` reads these three.
        "common": _without_files(asdict(CommonConfig()), ""),
        "dataset": asdict(DatasetConfig()) | batch,
        "generation": asdict(GenerationConfig()),
        # `gtrans train --from` chooses its optimiser and its rate by these.
        "optimizer": {"_name": name} if (name := as_dict(stored.get("optimizer")).get("_name")) else None,
        "optimization": {"lr": stored["optimization"]["lr"]},
    }


def _model_section(section: Any, task_flags: Collection[str]) -> Any:
    flags = as_dict(section)
    if config := own_config(flags):
        kept = config.portable_settings() | {name: flags[name] for name in MARKS if name in flags}
        return argparse.Namespace(**kept) if isinstance(section, argparse.Namespace) else kept
    return _section(section, ARCH_MODEL_REGISTRY, task_flags)  # fairseq's models read their task's flags too


def _section(section: Any, registry: Mapping[str, Any], also: Collection[str] = ()) -> Any:
    """A dictionary holds one class's flags. A namespace holds the whole command line, of which those are kept."""
    if not isinstance(section, argparse.Namespace):
        return section and _without_files(section, "")
    flags = vars(section)
    owner = registry.get(flags.get("_name") or architecture_of(flags))
    # Checkpoints of another `--user-dir` can be averaged without it. Their own flags are then all but the general ones.
    names = {*MARKS, *SHARED, *also, *(declared_flags(owner) if owner else flags.keys() - general_flags())}
    return argparse.Namespace(**_without_files({name: flags[name] for name in flags if name in names}, None))


def _without_files(flags: Mapping[str, Any], blank: str | None) -> dict[str, Any]:
    kept = dict(flags)
    for name, value in flags.items():
        names_file = bool(FILE_FLAG.search(name))
        if isinstance(value, dict) and not names_file:
            kept[name] = _without_files(value, blank)
        elif isinstance(value, str | list | tuple | dict) and (names_file or re.search(r"[/\\]", str(value))):
            kept[name] = NEUTRAL_NAMES.get(name, blank)
    return kept


def _with_language_list(task: Any) -> Any:
    """A multilingual task's `--lang-dict` is a file, and `--langs` says the same without one."""
    if isinstance(task, argparse.Namespace) and (file := getattr(task, "lang_dict", None)) and Path(file).is_file():
        languages = [language for line in read_lines(Path(file)) if (language := line.strip())]
        return argparse.Namespace(**vars(task) | {"langs": languages})
    return task
