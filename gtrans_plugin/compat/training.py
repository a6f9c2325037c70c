"""Repairs to fairseq's trainer: validation, mixed precision, and several ranks on CPUs."""

import importlib.util
import re
from contextlib import suppress
from typing import Any

import torch
from fairseq import utils
from fairseq.distributed import utils as distributed_utils
from fairseq.models import distributed_fairseq_model
from fairseq.optim.amp_optimizer import AMPOptimizer
from fairseq.tasks import FairseqTask
from fairseq.trainer import Trainer
from torch import nn

from ..errors import InputError
from .patching import around

# Each stock encoder layer holds these copies of its weights for a fast path, and never trains them.
UNUSED_COPY = re.compile(r"layers\.\d+\.(in_proj|out_proj|fc1|fc2)_(weight|bias)$")


def skip_long_validation_sentences() -> None:
    """One over the model's limit or `--max-tokens` ends the run after its first epoch, with no checkpoint.

    It is now skipped and counted, like one in the training set, and before the first update.
    """

    @around(Trainer, "get_valid_iterator")
    def get_iterator(stock_get: Any, trainer: Trainer, subset: str, **options: Any) -> Any:
        @around(trainer.task, "get_batch_iterator")
        def skipping(get_batches: Any, **settings: Any) -> Any:
            limits = utils.resolve_max_positions(settings["max_positions"], settings["max_tokens"])
            return get_batches(**settings | {"max_positions": limits, "ignore_invalid_inputs": True})

        try:
            return stock_get(trainer, subset, **options)
        except Exception as error:
            if "The dataset is empty" not in str(error):
                raise
            raise InputError(f"no sentence of the {subset} set fits the model and --max-tokens-valid") from None
        finally:
            del trainer.task.get_batch_iterator

    @around(Trainer, "load_checkpoint")
    def look_ahead(load: Any, trainer: Trainer, *args: Any, **kwargs: Any) -> Any:
        if not trainer.cfg.dataset.disable_validation:
            for subset in trainer.cfg.dataset.valid_subset.split(","):
                trainer.get_valid_iterator(subset)
        return load(trainer, *args, **kwargs)


def autocast_on_cpus() -> None:
    """`--amp` on a CPU silently stays in fp32. It now runs in bfloat16."""

    @around(FairseqTask, "train_step")
    def step(
        stock_step: Any, task: Any, sample: Any, model: Any, criterion: Any, optimizer: Any, *args: Any, **kwargs: Any
    ) -> Any:
        def in_bfloat16(*inputs: Any) -> Any:
            with torch.autocast("cpu", torch.bfloat16):
                return criterion(*inputs)

        on_cpu = isinstance(optimizer, AMPOptimizer) and next(model.parameters()).is_cpu
        return stock_step(task, sample, model, in_bfloat16 if on_cpu else criterion, optimizer, *args, **kwargs)


def keep_bf16_off_tpus() -> None:
    """`--bf16` switches `--tpu` on, and so crashes wherever there is no TPU library."""

    @around(distributed_utils, "call_main")
    def call(stock_call: Any, cfg: Any, *args: Any, **kwargs: Any) -> Any:
        if cfg.common.bf16 and importlib.util.find_spec("torch_xla") is None:
            for group in cfg.values():
                with suppress(AttributeError):
                    if group.tpu:
                        group.tpu = False
        return stock_call(cfg, *args, **kwargs)


def run_ranks_on_cpus() -> None:
    """`pytorch_ddp` names a GPU for a CPU, and waits for the unused copies. fairseq's spawn starts no rank."""

    @around(distributed_fairseq_model, "DistributedDataParallel")
    def wrap(ddp: Any, module: nn.Module, **options: Any) -> nn.Module:
        if next(module.parameters()).is_cpu:
            options |= {"device_ids": None, "output_device": None}
        unused = [name for name, _ in module.named_parameters() if UNUSED_COPY.search(name)]
        ddp._set_params_and_buffers_to_ignore_for_model(module, unused)
        return ddp(module, **options)

    @around(distributed_utils, "_infer_single_node_init")
    def spawn_needs_gpus(infer: Any, cfg: Any) -> None:
        if cfg.distributed_world_size > torch.cuda.device_count():
            raise InputError(
                f"--distributed-world-size {cfg.distributed_world_size} with {torch.cuda.device_count()} GPUs; "
                "start ranks on CPUs or on several nodes with torchrun"
            )
        infer(cfg)
