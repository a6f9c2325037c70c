"""`--compile` belongs to one start of `fairseq-train`, as `--cpu` does, so no checkpoint keeps it."""

import logging
from argparse import Namespace
from typing import Any

import torch
from fairseq.models import ARCH_MODEL_REGISTRY
from fairseq.trainer import Trainer
from omegaconf import OmegaConf, open_dict

from ..errors import InputError
from ..models.transformer import Stack, TransformerCore
from ..nn.alterations import is_wholly_unaltered
from ..nn.compiling import try_compiler

logger = logging.getLogger(__name__)

COMPILE = "compile"


def can_compile(architecture: str | None) -> bool:
    return issubclass(ARCH_MODEL_REGISTRY.get(architecture, object), TransformerCore)


def require_compilable(architecture: str | None) -> None:
    if not can_compile(architecture):
        raise InputError(
            f"--compile works with GTrans, Admin and bart_translation, not with --arch {architecture}; leave it out"
        )


def require_compiler(device: torch.device) -> None:
    try:
        try_compiler(device)
    except Exception as error:  # torch has a kind of error for each missing tool
        needs = "Triton and a C compiler" if device.type == "cuda" else "a C++ compiler"
        cause = str(getattr(error, "inner_exception", error)).strip().partition("\n")[0]
        raise InputError(
            f"--compile needs {needs} and Python's headers; install them, or leave it out. torch says: {cause}"
        ) from None


def compile_layers(stock: Any, trainer: Trainer, cfg: Any, *args: Any, **kwargs: Any) -> None:
    """The flag comes in the model's section of the config, which is how it reaches the ranks that fairseq spawns."""
    stock(trainer, cfg, *args, **kwargs)
    if not _take_flag(trainer.cfg):
        return
    require_compiler(trainer.device)
    stacks = [part for part in trainer.get_model().modules() if isinstance(part, Stack)]
    for stack in stacks:
        stack.compiles = True
    logger.info("the layers are compiled in the first update, which may take minutes")
    if altered := sum(not is_wholly_unaltered(layer) for stack in stacks for layer in stack.layers):
        logger.warning("%d layers have another plugin's modules or hooks, and so are not compiled", altered)


def _take_flag(cfg: Any) -> bool:
    """Takes it out of every section: fairseq copies the whole command line into each that has no dataclass."""
    sections = [vars(section) for section in cfg.values() if isinstance(section, Namespace)]
    found = [section.pop(COMPILE, False) for section in sections]
    if OmegaConf.is_config(cfg.model) and COMPILE in cfg.model:
        with open_dict(cfg.model):
            found.append(cfg.model.pop(COMPILE))
    return any(found)
