"""Every function of fairseq's that `--user-dir` wraps, once each, in the order of a run."""

import sys
from collections.abc import Callable
from importlib import import_module
from operator import attrgetter
from typing import Any

import torch

from . import (
    amp,
    decoding,
    folders,
    hooks,
    languages,
    loading,
    master_weights,
    mistakes,
    precision,
    prefetching,
    ranks,
    references,
    saving,
    trainer,
)
from .patching import wrap

MULTILINGUAL = "fairseq.tasks.translation_multi_simple_epoch"

REPAIRS: list[tuple[str, str, Callable[..., Any]]] = [
    # Starting
    ("fairseq.options", "parse_args_and_arch", mistakes.parse),
    ("fairseq.distributed.utils", "call_main", precision.keep_bf16_off_tpus),
    ("fairseq.distributed.utils", "_infer_single_node_init", ranks.require_gpus_to_spawn),
    ("fairseq.models.distributed_fairseq_model", "DistributedDataParallel", ranks.wrap_model),
    # Finding the data
    ("fairseq.utils", "split_paths", folders.keep_colons),
    ("fairseq.data.data_utils", "infer_language_pair", languages.infer_pair),
    ("fairseq.data.dictionary", "Dictionary.load", folders.name_missing_file),
    ("fairseq.tasks.translation", "TranslationTask.setup_task", folders.require_language_pair),
    ("fairseq.tasks.translation", "TranslationTask.load_dataset", folders.name_missing_file),
    ("fairseq.tasks.language_modeling", "LanguageModelingTask.load_dataset", folders.name_missing_file),
    (MULTILINGUAL, "TranslationMultiSimpleEpochTask.setup_task", languages.set_up_multilingual),
    # Loading
    ("fairseq.checkpoint_utils", "load_checkpoint_to_cpu", loading.check_file),
    ("fairseq.checkpoint_utils", "load_model_ensemble_and_task", loading.load_each_model),
    ("fairseq.models", "BaseFairseqModel.load_state_dict", loading.name_misfit),
    # Training
    ("fairseq.tasks", "FairseqTask.build_model", hooks.build_model),
    ("fairseq.trainer", "Trainer.__init__", trainer.make),
    ("fairseq.trainer", "Trainer.load_checkpoint", trainer.resume),
    ("fairseq.trainer", "Trainer._build_optimizer", hooks.build_optimizer),
    ("fairseq.data.iterators", "BufferedIterator._create_consumer", prefetching.stop_before_exit),
    ("fairseq.trainer", "Trainer.train_step", trainer.update),
    ("fairseq.trainer", "Trainer.get_valid_iterator", trainer.skip_long_validation_sentences),
    ("fairseq.tasks.translation", "TranslationTask._inference_with_bleu", references.validation_bleu),
    ("fairseq.trainer", "Trainer._build_ema", precision.keep_ema_in_fp32),
    ("fairseq.utils", "clip_grad_norm_", precision.clip_on_the_cpu),
    # --amp
    ("fairseq.tasks", "FairseqTask.train_step", amp.autocast_on_cpus),
    ("fairseq.optim", "AMPOptimizer.__init__", amp.make_scaler),
    ("fairseq.optim", "AMPOptimizer.multiply_grads", amp.multiply_gradients),
    ("fairseq.optim", "AMPOptimizer.step", amp.step),
    # --fp16 and --bf16
    ("fairseq.optim", "FP16Optimizer.build_fp32_params", master_weights.build),
    ("fairseq.optim", "FP16Optimizer.zero_grad", master_weights.zero_gradients),
    ("fairseq.optim", "FP16Optimizer._sync_fp16_grads_to_fp32", master_weights.copy_gradients),
    ("fairseq.optim", "FP16Optimizer._sync_fp32_params_to_fp16", master_weights.copy_weights),
    # Saving
    ("fairseq.checkpoint_utils", "verify_checkpoint_directory", saving.require_save_dir),
    ("fairseq.checkpoint_utils", "save_checkpoint", hooks.save),
    ("fairseq.trainer", "Trainer.state_dict", hooks.take_state),
    ("fairseq.checkpoint_utils", "torch_persistent_save", saving.save_whole),
    ("fairseq.file_io", "PathManager.copy", saving.copy_whole),
    # Decoding
    ("fairseq.tasks", "FairseqTask.build_generator", hooks.build_generator),
    (MULTILINGUAL, "TranslationMultiSimpleEpochTask.build_generator", decoding.accept_prefix_function),
    ("fairseq.ngram_repeat_block", "NGramRepeatBlock.forward", decoding.block_ngrams),
    ("fairseq.utils", "load_align_dict", mistakes.load_replacements),
    ("fairseq.utils", "replace_unk", mistakes.require_alignment),
    ("fairseq.scoring", "build_scorer", decoding.score_raw_references),
    ("fairseq_cli.generate", "_main", decoding.guard_command),
    ("fairseq_cli.interactive", "main", decoding.guard_interactive),
    ("fairseq_cli.interactive", "buffered_read", decoding.read_in_batches),
]

_applied: set[tuple[str, str]] = set()


def apply_repairs() -> None:
    """Applies those that are not yet in place. A command's wait until it is imported, which changes the logging."""
    # On recent GPUs torch prefers cuDNN's attention, which builds a plan for each new shape: so for most batches.
    torch.backends.cuda.enable_cudnn_sdp(False)
    if loaded_command("fairseq_cli.hydra_train"):  # the other commands ask for this as they parse
        mistakes.report_mistakes_plainly()
    for module_name, path, repair in REPAIRS:
        is_command = module_name.startswith("fairseq_cli")
        module = loaded_command(module_name) if is_command else import_module(module_name)
        owner, _, name = path.rpartition(".")
        if (module_name, path) not in _applied and (not is_command or hasattr(module, name)):
            wrap(attrgetter(owner)(module) if owner else module, name, repair)
            _applied.add((module_name, path))


def loaded_command(name: str) -> Any:
    """The module of a fairseq command if it is loaded, as a script or with `python -m`."""
    main = sys.modules.get("__main__")
    return main if getattr(getattr(main, "__spec__", None), "name", None) == name else sys.modules.get(name)
