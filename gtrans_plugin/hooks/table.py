"""Every function of fairseq's that `--user-dir` adds to, in the order of a run."""

from ..compat.patching import Wrapper
from ..compat.table import MULTILINGUAL
from . import (
    alignments,
    batch_parts,
    command_line,
    compiling,
    counted_embeddings,
    decoding,
    loading,
    multilingual_bleu,
    restarts,
    save_dir,
    scoring,
    training,
    tuning,
)

GUIDED = "fairseq.criterions.label_smoothed_cross_entropy_with_alignment"

HOOKS: list[Wrapper] = [
    # Starting
    ("fairseq.options", "parse_args_and_arch", command_line.parse),
    ("fairseq.tasks", "FairseqTask.build_model", command_line.complete_hydra_model),
    # Loading
    ("fairseq.checkpoint_utils", "load_checkpoint_to_cpu", loading.check_file),
    ("fairseq.checkpoint_utils", "load_model_ensemble_and_task", loading.load_each_model),
    ("fairseq.models", "BaseFairseqModel.load_state_dict", loading.name_misfit),
    ("fairseq.models", "BaseFairseqModel.load_state_dict", tuning.load_into_adapters),
    # Training
    ("fairseq.checkpoint_utils", "verify_checkpoint_directory", save_dir.check_folder),
    ("fairseq.trainer", "Trainer.__init__", tuning.restrict_model),
    ("fairseq.trainer", "Trainer.__init__", training.make_trainer),
    ("fairseq.trainer", "Trainer.__init__", compiling.compile_layers),
    ("fairseq.trainer", "Trainer.load_checkpoint", counted_embeddings.start_tables),
    ("fairseq.trainer", "Trainer.load_checkpoint", tuning.start_tuning),
    ("fairseq.trainer", "Trainer.load_checkpoint", training.start_run),
    ("fairseq.trainer", "Trainer._build_optimizer", training.build_optimizer),
    ("fairseq.trainer", "Trainer.train_step", training.update),
    ("fairseq.trainer", "Trainer.train_step", tuning.update_tables),
    ("fairseq.tasks", "FairseqTask.train_step", batch_parts.train_in_parts),
    ("fairseq.tasks.translation", "TranslationTask._inference_with_bleu", scoring.validation_bleu),
    (MULTILINGUAL, "TranslationMultiSimpleEpochTask.add_args", multilingual_bleu.add_flags),
    (MULTILINGUAL, "TranslationMultiSimpleEpochTask.valid_step", multilingual_bleu.validate),
    (MULTILINGUAL, "TranslationMultiSimpleEpochTask.reduce_metrics", multilingual_bleu.reduce_metrics),
    (GUIDED, "LabelSmoothedCrossEntropyCriterionWithAlignment.compute_alignment_loss", alignments.check_guided_loss),
    # Saving
    ("fairseq.checkpoint_utils", "save_checkpoint", save_dir.mark_first_save),
    ("fairseq.trainer", "Trainer.state_dict", restarts.add_state),
    ("fairseq.trainer", "Trainer.state_dict", tuning.add_frozen_weights),
    ("fairseq.trainer", "Trainer.state_dict", training.record_plain_task),
    ("fairseq.trainer", "Trainer.state_dict", training.record_defaults),
    # Decoding
    ("fairseq_cli.generate", "_main", decoding.guard_generate),
    ("fairseq_cli.interactive", "main", decoding.guard_interactive),
    ("fairseq.tasks", "FairseqTask.build_generator", decoding.build_generator),
    ("fairseq.tasks", "FairseqTask.build_generator", alignments.check_generator),
    ("fairseq.scoring", "build_scorer", decoding.build_scorer),
]
