"""Settings that would be dropped: a fine-tuned checkpoint's own, and those that are mistyped or unsupported."""

import ast
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from fairseq import utils
from fairseq.models import ARCH_MODEL_REGISTRY
from omegaconf import OmegaConf

from ..errors import InputError, nearest
from ..models.config import store
from ..models.inheritance import LIMITS, check_overrides, inherited_settings
from ..models.matching import architecture_of, as_dict, flag_names
from ..models.vocabulary import is_new_model
from ..store.checkpoint import model_flags, read_checkpoint

LAST = "checkpoint_last.pt"
READ_BY_FAIRSEQ = ("_name", "arch", "base_layers", *LIMITS)  # from any model's section of a config


def fine_tuning_defaults(args: Namespace) -> dict[str, Any]:
    return _defaults(vars(args), getattr(args, "arch", None))


def complete_hydra_model(flags: Any) -> None:
    """`fairseq-hydra-train` has no parser to refuse a key or to supply a default."""
    architecture = getattr(flags, "_name", None) or ""
    is_ours = hasattr(ARCH_MODEL_REGISTRY.get(architecture), "config_class")
    if not (OmegaConf.is_config(flags) and is_ours and is_new_model(flags)) or flags.get("preset_applied"):
        return
    given, known = as_dict(flags), [*flag_names(architecture), *READ_BY_FAIRSEQ]
    for name in given:
        if name not in known:
            hint = _unsupported(architecture) if name in flag_names("transformer") else nearest(name, known)
            raise InputError(f"model.{name} is no setting of {architecture}{hint}")
    root = flags._get_parent()
    defaults = _defaults(as_dict(root.get("checkpoint")), architecture) if root is not None else {}
    store(flags, **{name: value for name, value in defaults.items() if name not in (*given, "arch")})


def explain_unknown(parser: ArgumentParser, args: Namespace, flag: str) -> str:
    architecture = getattr(args, "arch", None) or ""
    is_ours = hasattr(ARCH_MODEL_REGISTRY.get(architecture), "config_class")
    if is_ours and flag.removeprefix("--").replace("-", "_") in flag_names("transformer"):
        return _unsupported(architecture)
    return nearest(flag, parser._option_string_actions) if flag.startswith("--") else ""


def check_model_overrides(args: Namespace) -> None:
    try:
        overrides = ast.literal_eval(getattr(args, "model_overrides", "{}"))
    except (ValueError, SyntaxError):
        overrides = None
    if not isinstance(overrides, dict):
        raise InputError("--model-overrides must be a dictionary, like \"{'group_mix': 'logit'}\"")
    paths = [Path(path) for path in utils.split_paths(args.path)] if overrides and args.path else []
    if paths and all(path.is_file() for path in paths):
        check_overrides(overrides, map(read_checkpoint, paths))


def _unsupported(architecture: str) -> str:
    return f"; fairseq's own Transformer has it, but it is unsupported with --arch {architecture}"


def _defaults(run: dict[str, Any], architecture: str | None) -> dict[str, Any]:
    """Those of the checkpoint that a fine-tuning is about to load, unless another `--arch` is asked for."""
    if run.get("finetune_from_model"):
        last = Path(run["save_dir"], f"checkpoint_last{run['checkpoint_suffix']}.pt")
        path = last if last.is_file() else Path(run["finetune_from_model"])
    elif run.get("reset_optimizer") and run["restore_file"] != LAST:
        path = Path(run["restore_file"])
    else:
        return {}
    if not path.is_file():
        return {}
    state = read_checkpoint(path)
    stored = architecture_of(model_flags(state))
    is_same = architecture in (None, stored) and stored in ARCH_MODEL_REGISTRY
    return {"arch": stored, **inherited_settings(state)} if is_same else {}
