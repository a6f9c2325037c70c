"""Lasting repairs to fairseq. Each turns a crash into the documented behaviour and changes no result."""

import argparse
import functools
import importlib.util
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from fairseq import models, options, tasks, utils
from fairseq.data import language_pair_dataset, token_block_dataset
from fairseq.distributed import utils as distributed_utils
from fairseq.modules.transformer_layer import TransformerEncoderLayerBase

from .safe_loading import allow_checkpoint_contents


def disable_encoder_fast_path() -> None:
    """torch 2: a reloaded post-LN Transformer fails with `Mask Type should be defined`.

    The path calls a private torch operator whose signature changed, and it skips subclasses' overrides.
    """
    TransformerEncoderLayerBase.can_use_fastpath = property(lambda layer: False, lambda layer, value: None)


def default_validation_task() -> None:
    """`fairseq-validate` without `--task`: `KeyError: None`.

    The default only serves the parser. The checkpoint's own task is the one that runs.
    """
    options.get_validation_parser = functools.partial(options.get_validation_parser, default_task="translation")


def find_user_dir_by_name() -> None:
    """`--user-dir gtrans_plugin` outside a checkout: `FileNotFoundError`, though it is installed."""
    import_user_module = utils.import_user_module

    @functools.wraps(import_user_module)
    def import_installed_module(args: Any) -> None:
        if getattr(args, "user_dir", None) == "gtrans_plugin" and not Path("gtrans_plugin").exists():
            spec = importlib.util.find_spec("gtrans_plugin")
            if spec is not None and spec.origin is not None:
                args = argparse.Namespace(user_dir=str(Path(spec.origin).parent))
        import_user_module(args)

    utils.import_user_module = import_installed_module


def broadcast_checkpoints() -> None:
    """torch 2.6+: on resume, ranks above 0 refuse the config that rank 0 has already loaded safely."""

    def broadcast_object(value: Any, src_rank: int, group: Any, dist_device: torch.device) -> Any:
        box = [value]
        torch.distributed.broadcast_object_list(box, src=src_rank, group=group, device=dist_device)
        return box[0]

    distributed_utils._broadcast_object_slow = broadcast_object


class _OlderNumpy:
    compat = SimpleNamespace(long=int)

    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)


def restore_numpy_aliases() -> None:
    """numpy 2.3+: `--sample-break-mode eos` and `--num-batch-buckets` find no `np.compat`."""
    language_pair_dataset.np = token_block_dataset.np = _OlderNumpy()


class UnknownNameError(LookupError):
    """A checkpoint names a model or a task that nothing has registered."""


def name_missing_user_dir() -> None:
    """A plugin's checkpoint without `--user-dir`: `IndexError: Replacement index 1`, or a failed assertion."""

    def naming(build: Any, kind: str, *registries: Any) -> Any:
        @functools.wraps(build)
        def build_or_name(cfg: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                return build(cfg, *args, **kwargs)
            except (AssertionError, LookupError):
                names = [name for field in (kind, "_name") if isinstance(name := getattr(cfg, field, None), str)]
                if not names or any(name in registry for name in names for registry in registries):
                    raise
            _print_plainly(UnknownNameError)
            raise UnknownNameError(f"fairseq has no {kind} {names[0]}; give its --user-dir, such as gtrans_plugin")

        return build_or_name

    models.build_model = naming(models.build_model, "model", models.ARCH_MODEL_REGISTRY, models.MODEL_REGISTRY)
    tasks.setup_task = naming(tasks.setup_task, "task", tasks.TASK_REGISTRY)


def _print_plainly(kind: type[Exception]) -> None:
    print_traceback = sys.excepthook
    sys.excepthook = lambda *raised: (
        print(f"error: {raised[1]}", file=sys.stderr) if raised[0] is kind else print_traceback(*raised)
    )


REPAIRS = (
    allow_checkpoint_contents,
    disable_encoder_fast_path,
    default_validation_task,
    find_user_dir_by_name,
    broadcast_checkpoints,
    name_missing_user_dir,
    restore_numpy_aliases,
)
