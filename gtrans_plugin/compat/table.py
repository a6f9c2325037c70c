"""Every function of fairseq's that `--user-dir` repairs, in the order of a run."""

import warnings

import torch

from . import average, configs, data, decoding, loaders, master_weights, mistakes, precision, saving, trainer
from .patching import Wrapper, apply_wrappers, loaded_command

MULTILINGUAL = "fairseq.tasks.translation_multi_simple_epoch"
# torch says these of fairseq's own calls, and a user can do nothing about them.
NEEDLESS_WARNINGS = (
    "'pin_memory' argument is set as true",
    "`torch.cuda.amp.autocast",
    "CUDA is not available.*Disabling autocast",
)

REPAIRS: list[Wrapper] = [
    # Starting
    ("omegaconf", "DictConfig.__deepcopy__", configs.copy_without_parent),
    ("omegaconf", "ListConfig.__deepcopy__", configs.copy_without_parent),
    ("omegaconf.nodes", "ValueNode._deepcopy_impl", configs.copy_without_parent),
    ("fairseq.distributed.utils", "call_main", precision.keep_bf16_off_tpus),
    ("fairseq.distributed.utils", "_infer_single_node_init", trainer.require_gpus_to_spawn),
    ("fairseq.models.distributed_fairseq_model", "DistributedDataParallel", trainer.wrap_model),
    # Finding the data
    ("fairseq.utils", "split_paths", data.keep_colons),
    ("fairseq.data.data_utils", "infer_language_pair", data.infer_pair),
    ("fairseq.data.dictionary", "Dictionary.load", data.name_missing_file),
    ("fairseq.tasks", "FairseqTask.load_dictionary", data.share_dictionary),
    ("fairseq.tasks.translation", "TranslationTask.setup_task", data.complete_language_pair),
    ("fairseq.tasks.translation", "TranslationTask.load_dataset", data.name_missing_file),
    ("fairseq.tasks.language_modeling", "LanguageModelingTask.load_dataset", data.name_missing_file),
    (MULTILINGUAL, "TranslationMultiSimpleEpochTask.setup_task", data.set_up_multilingual),
    # Training
    ("fairseq.trainer", "Trainer.__init__", trainer.supply_base_layers),
    ("fairseq.optim", "FairseqOptimizer.load_state_dict", trainer.keep_optimizer_flags),
    ("fairseq.data.iterators", "EpochBatchIterator.next_epoch_itr", loaders.start_epoch),
    ("fairseq.trainer", "Trainer.train_step", trainer.skip_overflow_on_cpus),
    ("fairseq.trainer", "Trainer.get_valid_iterator", trainer.skip_long_validation_sentences),
    ("fairseq.trainer", "Trainer._build_ema", precision.keep_ema_in_fp32),
    ("fairseq.models.ema.ema", "EMA._step_internal", average.step_together),
    ("fairseq.utils", "clip_grad_norm_", precision.clip_on_the_cpu),
    # --amp
    ("fairseq.tasks", "FairseqTask.train_step", precision.autocast_on_cpus),
    ("fairseq.optim", "AMPOptimizer.__init__", precision.make_scaler),
    ("fairseq.optim", "AMPOptimizer.multiply_grads", precision.multiply_gradients),
    ("fairseq.optim", "AMPOptimizer.step", precision.step_once_unscaled),
    # --fp16 and --bf16
    ("fairseq.optim", "FP16Optimizer.build_fp32_params", master_weights.build),
    ("fairseq.optim", "FP16Optimizer.zero_grad", master_weights.zero_gradients),
    ("fairseq.optim", "FP16Optimizer._sync_fp16_grads_to_fp32", master_weights.copy_gradients),
    ("fairseq.optim", "FP16Optimizer._sync_fp32_params_to_fp16", master_weights.copy_weights),
    # Saving
    ("fairseq.checkpoint_utils", "verify_checkpoint_directory", saving.require_save_dir),
    ("fairseq.checkpoint_utils", "torch_persistent_save", saving.save_whole),
    ("fairseq.file_io", "PathManager.copy", saving.copy_whole),
    # Decoding
    (MULTILINGUAL, "TranslationMultiSimpleEpochTask.build_generator", decoding.accept_prefix_function),
    ("fairseq.ngram_repeat_block", "NGramRepeatBlock.forward", decoding.block_ngrams),
    ("fairseq.scoring.bleu", "SacrebleuScorer._score", decoding.score_tokenised_text),
    ("fairseq.utils", "load_align_dict", decoding.load_replacements),
    ("fairseq.utils", "replace_unk", decoding.require_alignment),
    ("fairseq_cli.interactive", "buffered_read", decoding.read_in_batches),
]


def apply_repairs() -> None:
    # On recent GPUs torch prefers cuDNN's attention, which builds a plan for each new shape: so for most batches.
    torch.backends.cuda.enable_cudnn_sdp(False)
    for message in NEEDLESS_WARNINGS:
        warnings.filterwarnings("ignore", message)
    if loaded_command("fairseq_cli.hydra_train"):  # the other commands ask for this as they parse
        mistakes.report_mistakes_plainly()
    apply_wrappers(REPAIRS)
